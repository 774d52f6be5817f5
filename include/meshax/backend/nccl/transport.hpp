#pragma once

#include <nccl.h>

#include <chrono>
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
#include <meshax/backend/nccl/stamp_book.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// What the NCCL devices of one process share.
struct nccl_fabric {
  MESHAX_INLINE nccl_fabric(cluster& all, int first_ordinal);

  cluster& devices;
  switchboard board;
  communicators comms;
  std::vector<capture> posting_in;
};

/// Links GPUs with NCCL. Sends and receives all use one communicator; a native collective gets one for its group.
/// NCCL hangs or truncates when counts or types differ, so each kind of link has its way to compare calls.
class nccl_transport : public gpu_transport {
 public:
  /// Makes the first communicator among one process's devices. Collective.
  void connect() { communicator_for({"gpu::devices"}, fabric_->devices.everyone(id_)); }

  /// Makes it from the caller's. Collective.
  MESHAX_INLINE void connect(ncclComm_t parent);

  /// Makes it from an id that every process has. Collective.
  MESHAX_INLINE void connect(const ncclUniqueId& id);

  MESHAX_INLINE void join(ticket posted) override;
  MESHAX_INLINE void check_health() override;
  bool has_failed() const override { return comms().is_broken(); }
  MESHAX_INLINE std::string awaited() override;
  MESHAX_INLINE std::unique_ptr<stream_timer> make_timer() override;

  bool needs_one_graph() const override { return false; }

  /// The graph counts as a post, so that the deadline covers its transfers.
  MESHAX_INLINE void launch_graph(function_ref<void()> launch) override;

 protected:
  MESHAX_INLINE nccl_transport(std::shared_ptr<nccl_fabric> fabric, std::shared_ptr<gpu_backend> backend, int id,
                               std::unique_ptr<stamp_book> stamps);

  virtual void after_connecting() {}

  /// Calls `launch`, which enqueues this device's share of a transfer, when that is safe.
  virtual void together(const operation& op, const device_group& group, const capture& current,
                        function_ref<void()> launch) = 0;

  communicators& comms() const { return fabric_->comms; }
  std::chrono::milliseconds patience() const { return fabric_->devices.options().deadline; }

  // The parts of a post, which begins with streams_.open_post().

  cudaStream_t stream() const { return streams_.communication(); }
  MESHAX_INLINE graph_life life_of(const capture& current) const;
  MESHAX_INLINE void follow_compute();
  MESHAX_INLINE void launch_group(const operation& op, const device_group& group, const capture& current,
                                  std::size_t which, function_ref<void(ncclComm_t)> calls);
  MESHAX_INLINE ticket close_post(const operation& op, const device_group& group, const capture& current,
                                  std::span<const transfer> transfers);

  /// Where NCCL lacks the type, or no communicator can be made for the group, sends and receives do the work.
  MESHAX_INLINE bool can_take(const device_group& group, const native_collective& call) const;
  MESHAX_INLINE ticket launch_native(const operation& op, const device_group& group, const capture& current,
                                     std::size_t which, const native_collective& call);

  /// Unlike ncclCommSplit, a fresh id involves only the group's members.
  MESHAX_INLINE std::size_t communicator_for(const operation& op, const device_group& group);

  MESHAX_INLINE void drain(cudaStream_t drained, const char* name) noexcept;

  /// For a link's destructor. A graph of the caller's runs its transfers from the compute stream, and would be aborted
  /// with the communicators.
  MESHAX_INLINE void drain_streams() noexcept;

  std::shared_ptr<nccl_fabric> fabric_;
  stream_pair streams_;
  int id_;
  int slot_;
  std::unique_ptr<stamp_book> stamps_;  // null within one process

 private:
  /// A peer that is in another call never comes to connect.
  MESHAX_INLINE void settle(ncclComm_t comm, std::string_view call);

  /// A non-blocking parent writes the new handle later, from another thread. If the wait for that fails, the write may
  /// still come, so its place is never freed.
  [[gnu::cold]] MESHAX_INLINE void split(ncclComm_t parent, ncclComm_t& child);

  [[gnu::cold]] MESHAX_INLINE std::size_t join_communicator(const operation& op, const device_group& group,
                                                            const ncclUniqueId& id);

  std::map<std::vector<int>, std::size_t> by_group_;  // positions in this device's slot
  post_log log_{streams_};
  stall_guard guard_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/transport.ipp>
#endif
