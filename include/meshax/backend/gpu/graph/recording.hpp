#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/stream_pair.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// What some calls enqueue on a process's GPUs, as CUDA graphs: one for each device, launched from that device's thread
/// as NCCL asks, or one for all where the link orders one device's streams after another's.
class gpu_recording {
 public:
  gpu_recording(std::shared_ptr<cluster> devices, function_ref<void()> calls) : devices_(std::move(devices)) {
    require(!devices_->options().checked,
            "graph: checked mode reads results back, so it cannot be captured in a CUDA graph; use unchecked devices");
    const device_threads::turn turn = devices_->threads().take_turn();
    devices_->run([](int /*i*/, device_context& device) { device.backend()->refuse_capture("another graph"); });
    const int count = link(0).needs_one_graph() ? 1 : devices_->local_size();
    std::vector<traffic> before(devices_->local_size());
    for (int i = 0; i < devices_->local_size(); ++i) before[i] = devices_->local(i).counters();
    int begun = 0;
    try {
      for (; begun < count; ++begun) begin(begun);
      if (count == 1) fan_out();
      // Calls on one cudaGraph_t must not overlap, so the devices' threads are not left to make these.
      for (int i = 0; i < devices_->local_size(); ++i) gpu(i).memory().life_of(capture_on(gpu(i).stream()));
      const capturing_scope scope(*devices_);
      calls();
      if (count == 1) fan_in();
    } catch (...) {
      discard(begun);
      take_back_traffic(before);
      throw;
    }
    take_back_traffic(before);
    instantiate(count);
  }

  void launch() const {
    devices_->run([&](int i, device_context& device) {
      device.backend()->refuse_capture("a graph's launch");
      if (i < std::ssize(instances_)) link(i).launch_graph([&] { enqueue(i); });
      device.count_exchange(moved_[i].bytes_sent, moved_[i].bytes_received);
    });
  }

 private:
  using owned_graph = std::unique_ptr<std::remove_pointer_t<cudaGraph_t>, cuda_deleter<cudaGraphDestroy>>;
  using owned_instance = std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, cuda_deleter<cudaGraphExecDestroy>>;

  /// Tells this thread and the devices' that they are capturing.
  class capturing_scope {
   public:
    explicit capturing_scope(cluster& devices) : threads_(devices.threads()) { tell(&devices); }
    capturing_scope(const capturing_scope&) = delete;
    capturing_scope& operator=(const capturing_scope&) = delete;
    ~capturing_scope() { tell(nullptr); }  // NOLINT(bugprone-exception-escape): the holder of the turn can always run

   private:
    void tell(const cluster* devices) {
      threads_.set_capturing(devices != nullptr);
      threads_.run([devices](int /*member*/) { being_captured() = devices; });
    }

    device_threads& threads_;
  };

  gpu_backend& gpu(int i) const { return static_cast<gpu_backend&>(*devices_->local(i).backend()); }
  gpu_transport& link(int i) const { return static_cast<gpu_transport&>(devices_->local(i).link()); }

  void fan_out() const {
    for (int i = 1; i < devices_->local_size(); ++i) gpu(i).memory().follow(gpu(0).memory());
  }
  void fan_in() const {
    for (int i = 1; i < devices_->local_size(); ++i) gpu(0).memory().follow(gpu(i).memory());
  }

  void enqueue(int i) const {
    const bool for_all = instances_.size() == 1;
    if (for_all) fan_in();
    check_cuda(cudaGraphLaunch(instances_[i].get(), gpu(i).stream()), "cudaGraphLaunch");
    try {
      if (for_all) fan_out();
    } catch (const error&) {
      // Otherwise a device could free what the graph is using.
      ignore_cuda(cudaStreamSynchronize(gpu(i).stream()));
      throw;
    }
  }

  /// In the other modes, NCCL's threads and the program's own would be barred from calls that do the capture no harm.
  void begin(int i) const {
    const current_gpu scope(gpu(i).ordinal());
    const std::lock_guard lock(gpu(i).memory().mutex());
    check_cuda(cudaStreamBeginCapture(gpu(i).stream(), cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
  }

  cudaError_t end(int i, owned_graph& captured) const noexcept {
    const std::lock_guard lock(gpu(i).memory().mutex());
    cudaGraph_t handle = nullptr;
    const cudaError_t status = cudaStreamEndCapture(gpu(i).stream(), &handle);
    ignore_cuda(status);
    captured.reset(handle);
    return status;
  }

  void discard(int begun) const noexcept {
    for (int i = 1; begun == 1 && i < devices_->local_size(); ++i) {
      try {
        if (capture_or_none(gpu(i).stream())) gpu(0).memory().follow(gpu(i).memory());
      } catch (const error&) {
        break;  // The capture is broken already, and ending it frees every stream.
      }
    }
    owned_graph dropped;
    for (int i = 0; i < begun; ++i) (void)end(i, dropped);
  }

  /// The bytes move at each launch, and not before.
  void take_back_traffic(const std::vector<traffic>& before) {
    for (int i = 0; i < devices_->local_size(); ++i) {
      const traffic after = devices_->local(i).counters();
      moved_.push_back({after.bytes_sent - before[i].bytes_sent, after.bytes_received - before[i].bytes_received});
      devices_->local(i).count_exchange(0 - moved_[i].bytes_sent, 0 - moved_[i].bytes_received);
    }
  }

  void instantiate(int count) {
    std::vector<owned_graph> captured(count);
    cudaError_t failure = cudaSuccess;
    for (int i = 0; i < count; ++i) {
      if (const cudaError_t status = end(i, captured[i]); failure == cudaSuccess) failure = status;
    }
    require(failure != cudaErrorStreamCaptureInvalidated,
            "graph: a CUDA call that cannot be captured was made, such as a wait for a stream or a Thrust algorithm "
            "that returns a value");
    check_cuda(failure, "cudaStreamEndCapture");
    for (int i = 0; i < count; ++i) {
      const current_gpu scope(gpu(i).ordinal());
      cudaGraphExec_t handle = nullptr;
      // Without the second, NCCL's kernels would lose the priority of the communication stream.
      constexpr auto flags = cudaGraphInstantiateFlagAutoFreeOnLaunch | cudaGraphInstantiateFlagUseNodePriority;
      check_cuda(cudaGraphInstantiateWithFlags(&handle, captured[i].get(), flags), "cudaGraphInstantiateWithFlags");
      instances_.emplace_back(handle);
    }
  }

  std::shared_ptr<cluster> devices_;  // first, because NCCL's communicators cannot end before their graphs
  std::vector<traffic> moved_;
  std::vector<owned_instance> instances_;
};

}  // namespace meshax::detail
