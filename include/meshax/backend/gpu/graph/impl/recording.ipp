#pragma once

#include <mutex>

#include <meshax/backend/gpu/graph/recording.hpp>
#include <meshax/backend/gpu/stream_pair.hpp>

namespace meshax::detail {

gpu_recording::gpu_recording(std::shared_ptr<cluster> devices, function_ref<void()> calls)
    : devices_(std::move(devices)) {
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
    const capturing_scope scope(*devices_, after_launch_);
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

void gpu_recording::launch() const {
  devices_->run([&](int i, device_context& device) {
    device.backend()->refuse_capture("a graph's launch");
    if (i < std::ssize(instances_)) link(i).launch_graph([&] { enqueue(i); });
    device.count_exchange(moved_[i].bytes_sent, moved_[i].bytes_received);
  });
  for (const auto& work : after_launch_) work();
}

void gpu_recording::capturing_scope::tell(const cluster* devices) {
  threads_.set_capturing(devices != nullptr);
  threads_.run([devices](int /*member*/) { being_captured() = devices; });
}

gpu_transport& gpu_recording::link(int i) const { return static_cast<gpu_transport&>(devices_->local(i).link()); }

void gpu_recording::fan_out() const {
  for (int i = 1; i < devices_->local_size(); ++i) gpu(i).memory().follow(gpu(0).memory());
}

void gpu_recording::fan_in() const {
  for (int i = 1; i < devices_->local_size(); ++i) gpu(0).memory().follow(gpu(i).memory());
}

void gpu_recording::enqueue(int i) const {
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

void gpu_recording::begin(int i) const {
  const current_gpu scope(gpu(i).ordinal());
  const std::lock_guard lock(gpu(i).memory().mutex());
  check_cuda(cudaStreamBeginCapture(gpu(i).stream(), cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
}

cudaError_t gpu_recording::end(int i, owned_graph& captured) const noexcept {
  const std::lock_guard lock(gpu(i).memory().mutex());
  cudaGraph_t handle = nullptr;
  const cudaError_t status = cudaStreamEndCapture(gpu(i).stream(), &handle);
  ignore_cuda(status);
  captured.reset(handle);
  return status;
}

void gpu_recording::discard(int begun) const noexcept {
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

void gpu_recording::take_back_traffic(const std::vector<traffic>& before) {
  for (int i = 0; i < devices_->local_size(); ++i) {
    const traffic after = devices_->local(i).counters();
    moved_.push_back({after.bytes_sent - before[i].bytes_sent, after.bytes_received - before[i].bytes_received});
    devices_->local(i).count_exchange(0 - moved_[i].bytes_sent, 0 - moved_[i].bytes_received);
  }
}

void gpu_recording::instantiate(int count) {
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

}  // namespace meshax::detail
