#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/gpu_backend.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

class gpu_transport;

/// What some calls enqueue on a process's GPUs, as CUDA graphs: one for each device, launched from that device's thread
/// as NCCL asks, or one for all where the link orders one device's streams after another's.
class gpu_recording {
 public:
  MESHAX_INLINE gpu_recording(std::shared_ptr<cluster> devices, function_ref<void()> calls);
  MESHAX_INLINE void launch() const;

 private:
  using owned_graph = std::unique_ptr<std::remove_pointer_t<cudaGraph_t>, cuda_deleter<cudaGraphDestroy>>;
  using owned_instance = std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, cuda_deleter<cudaGraphExecDestroy>>;

  /// Tells this thread and the devices' that they are capturing.
  class capturing_scope {
   public:
    capturing_scope(cluster& devices, replica_ledger::deferred_work& after_launch) : threads_(devices.threads()) {
      devices.replicas().after_launch = &after_launch;
      tell(&devices);
    }
    capturing_scope(const capturing_scope&) = delete;
    capturing_scope& operator=(const capturing_scope&) = delete;
    ~capturing_scope() { tell(nullptr); }  // NOLINT(bugprone-exception-escape): the holder of the turn can always run

   private:
    MESHAX_INLINE void tell(const cluster* devices);

    device_threads& threads_;
  };

  gpu_backend& gpu(int i) const { return static_cast<gpu_backend&>(*devices_->local(i).backend()); }
  MESHAX_INLINE gpu_transport& link(int i) const;

  MESHAX_INLINE void fan_out() const;
  MESHAX_INLINE void fan_in() const;
  MESHAX_INLINE void enqueue(int i) const;

  /// In the other modes, NCCL's threads and the program's own would be barred from calls that do the capture no harm.
  MESHAX_INLINE void begin(int i) const;

  MESHAX_INLINE cudaError_t end(int i, owned_graph& captured) const noexcept;
  MESHAX_INLINE void discard(int begun) const noexcept;

  /// The bytes move at each launch, and not before.
  MESHAX_INLINE void take_back_traffic(const std::vector<traffic>& before);

  MESHAX_INLINE void instantiate(int count);

  std::shared_ptr<cluster> devices_;  // first, because NCCL's communicators cannot end before their graphs
  replica_ledger::deferred_work after_launch_;
  std::vector<traffic> moved_;
  std::vector<owned_instance> instances_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/graph/impl/recording.ipp>
#endif
