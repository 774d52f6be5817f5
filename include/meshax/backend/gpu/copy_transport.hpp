#pragma once

#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/stream_pair.hpp>
#include <meshax/backend/in_process/switchboard.hpp>

namespace meshax::detail {

/// What the devices of a copy_transport share.
struct copy_fabric {
  struct station {
    explicit station(std::shared_ptr<gpu_backend> backend) : streams(std::move(backend)) {}

    stream_pair streams;
    owned_event copied = make_event();
    capture posting_in;
  };

  explicit copy_fabric(device_threads& members) : threads(members), board(members) {}
  copy_fabric(const copy_fabric&) = delete;
  copy_fabric& operator=(const copy_fabric&) = delete;
  ~copy_fabric() { drain(); }

  /// Copies wait only for work that is already enqueued, so this ends.
  MESHAX_INLINE void drain() const noexcept;

  device_threads& threads;
  switchboard board;
  std::deque<station> stations;
};

/// Links one process's devices with cudaMemcpyAsync, on the receiver's communication stream. Unlike NCCL it allows
/// several devices on one GPU.
class copy_transport final : public gpu_transport {
 public:
  copy_transport(std::shared_ptr<copy_fabric> fabric, int me)
      : fabric_(std::move(fabric)), self_(fabric_->stations[me]), me_(me) {}

  MESHAX_INLINE ticket post(const operation& op, const device_group& group,
                            std::span<const transfer> transfers) override;
  MESHAX_INLINE void join(ticket posted) override;
  MESHAX_INLINE void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) override;
  MESHAX_INLINE void abandon() noexcept override;
  bool is_near(const device_group& /*group*/) const override { return true; }
  MESHAX_INLINE std::unique_ptr<stream_timer> make_timer() override;

  bool needs_one_graph() const override { return true; }

 private:
  MESHAX_INLINE void require_one_capture(const operation& op, const device_group& group) const;
  MESHAX_INLINE void learn_sources(const operation& op, std::span<const transfer> transfers);
  MESHAX_INLINE void enqueue_receives(std::span<const transfer> transfers);

  /// Without access to the sender's pool, only the call that names both GPUs finds a route.
  MESHAX_INLINE void enqueue_copy(const transfer& t, const std::byte* source, const gpu_backend& sender) const;

  std::shared_ptr<copy_fabric> fabric_;
  copy_fabric::station& self_;
  int me_;
  std::vector<transfer> handshake_;
  std::vector<const std::byte*> sources_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/copy_transport.ipp>
#endif
