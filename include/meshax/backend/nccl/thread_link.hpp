#pragma once

#include <meshax/backend/nccl/transport.hpp>

namespace meshax::detail {

/// NCCL between the GPUs of one process, whose threads compare their calls before they enqueue them.
class nccl_thread_link final : public nccl_transport {
 public:
  nccl_thread_link(std::shared_ptr<nccl_fabric> fabric, std::shared_ptr<gpu_backend> backend, int id)
      : nccl_transport(std::move(fabric), std::move(backend), id, nullptr) {}
  ~nccl_thread_link() override { drain_streams(); }

  MESHAX_INLINE ticket post(const operation& op, const device_group& group,
                            std::span<const transfer> transfers) override;
  MESHAX_INLINE std::optional<ticket> post_native(const operation& op, const device_group& group,
                                                  const native_collective& call) override;
  MESHAX_INLINE void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) override;
  bool is_near(const device_group& /*group*/) const override { return true; }
  MESHAX_INLINE void abandon() noexcept override;
  MESHAX_INLINE void give_up(const std::string& reason) noexcept override;

 private:
  /// `enqueue_together`, during which no thread of the process allocates.
  MESHAX_INLINE void together(const operation& op, const device_group& group, const capture& current,
                              function_ref<void()> launch) override;

  MESHAX_INLINE void agree(const operation& op, std::span<const transfer> transfers);

  std::vector<transfer> handshake_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/thread_link.ipp>
#endif
