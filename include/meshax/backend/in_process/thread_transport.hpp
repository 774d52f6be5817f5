#pragma once

#include <memory>
#include <span>
#include <utility>

#include <meshax/backend/in_process/switchboard.hpp>

namespace meshax::detail {

/// Links CPU devices that are threads of one process.
class thread_transport final : public transport {
 public:
  thread_transport(std::shared_ptr<switchboard> board, int me) : board_(std::move(board)), me_(me) {}

  MESHAX_INLINE ticket post(const operation& op, const device_group& group,
                            std::span<const transfer> transfers) override;
  MESHAX_INLINE void join(ticket posted) override;
  bool takes_stand_in() const override { return true; }
  bool is_over(ticket posted) override { return board_->try_join(me_, posted); }
  MESHAX_INLINE void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) override;
  MESHAX_INLINE void abandon() noexcept override;
  bool is_near(const device_group& /*group*/) const override { return true; }

 private:
  std::shared_ptr<switchboard> board_;
  int me_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/in_process/impl/thread_transport.ipp>
#endif
