#pragma once

#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/stream_pair.hpp>
#include <meshax/backend/in_process/switchboard.hpp>
#include <meshax/backend/nccl/communicators.hpp>
#include <meshax/backend/nccl/native_collectives.hpp>
#include <meshax/backend/nccl/post_log.hpp>
#include <meshax/backend/nccl/stall_guard.hpp>
#include <meshax/runtime/agreement_check.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// What the NCCL devices of one process share.
struct nccl_fabric {
  explicit MESHAX_INLINE nccl_fabric(cluster& all);

  cluster& devices;
  switchboard board;
  communicators comms;
  std::vector<capture> posting_in;
};

/// Links GPUs with NCCL. Sends and receives all use one communicator; a native collective gets one for its group.
class nccl_transport final : public gpu_transport {
 public:
  MESHAX_INLINE nccl_transport(std::shared_ptr<nccl_fabric> fabric, std::shared_ptr<gpu_backend> backend, int id);

  /// A graph of the caller's runs its transfers from the compute stream, and would be aborted with the communicators.
  MESHAX_INLINE ~nccl_transport() override;

  /// Makes the first communicator among one process's devices. Collective.
  void connect() { communicator_for({"gpu::devices"}, fabric_->devices.everyone(id_)); }

  /// Makes it from the caller's. Collective.
  MESHAX_INLINE void connect(ncclComm_t parent);

  /// Makes it from an id that every process has. Collective.
  void connect(const ncclUniqueId& id) { join_communicator({"gpu::devices"}, fabric_->devices.everyone(id_), id); }

  MESHAX_INLINE ticket post(const operation& op, const device_group& group,
                            std::span<const transfer> transfers) override;
  MESHAX_INLINE std::optional<ticket> post_native(const operation& op, const device_group& group,
                                                  const native_collective& call) override;
  MESHAX_INLINE void join(ticket posted) override;
  MESHAX_INLINE void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) override;
  MESHAX_INLINE void abandon() noexcept override;
  bool is_near(const device_group& /*group*/) const override { return in_process_; }
  MESHAX_INLINE void check_health() override;
  MESHAX_INLINE void give_up(const std::string& reason) noexcept override;
  MESHAX_INLINE std::string awaited() override;
  MESHAX_INLINE std::unique_ptr<stream_timer> make_timer() override;

  bool needs_one_graph() const override { return false; }

  /// The graph counts as a post, so that the deadline covers its transfers.
  MESHAX_INLINE void launch_graph(function_ref<void()> launch) override;

 private:
  communicators& comms() const { return fabric_->comms; }

  /// A non-blocking parent writes the new handle later, from another thread. If the wait for that fails, the write may
  /// still come, so its place is never freed.
  [[gnu::cold]] MESHAX_INLINE void split(ncclComm_t parent, ncclComm_t& child);

  /// NCCL hangs or truncates when counts or types differ.
  MESHAX_INLINE void agree(const operation& op, const device_group& group, std::span<const transfer> transfers);

  /// Within one process: `enqueue_together`, during which no thread of the process allocates. Across processes there is
  /// no need, since every rank posts in one order and so never waits in CUDA for a launch that it is holding up.
  MESHAX_INLINE void launch_together(const operation& op, const device_group& group, function_ref<void()> launch);

  MESHAX_INLINE void together(const operation& op, const device_group& group, const capture& current,
                              function_ref<void(std::vector<ncclComm_t>&)> calls);
  MESHAX_INLINE ticket enqueue(const operation& op, const device_group& group, std::span<const transfer> transfers,
                               std::size_t which, bool has_work, function_ref<void(ncclComm_t)> calls);
  MESHAX_INLINE ticket post_unchecked(const operation& op, const device_group& group,
                                      std::span<const transfer> transfers);
  MESHAX_INLINE void exchange_through_device(const operation& op, const device_group& group,
                                             std::span<const std::byte> mine, std::span<std::byte> all);

  /// Unlike ncclCommSplit, a fresh id involves only the group's members.
  MESHAX_INLINE std::size_t communicator_for(const operation& op, const device_group& group);

  [[gnu::cold]] MESHAX_INLINE std::size_t join_communicator(const operation& op, const device_group& group,
                                                            const ncclUniqueId& id);
  MESHAX_INLINE void drain(cudaStream_t stream, const char* name) noexcept;

  std::shared_ptr<nccl_fabric> fabric_;
  stream_pair streams_;
  int id_;
  int slot_;
  bool in_process_;
  std::map<std::vector<int>, std::size_t> by_group_;  // positions in this device's slot
  std::vector<transfer> handshake_;
  post_log log_{streams_};
  stall_guard guard_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/transport.ipp>
#endif
