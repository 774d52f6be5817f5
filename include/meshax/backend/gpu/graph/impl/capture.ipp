#pragma once

#include <mutex>

#include <meshax/backend/gpu/graph/capture.hpp>

namespace meshax::detail {

cudaError_t find_capture(cudaStream_t stream, capture& found) noexcept {
  cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamGetCaptureInfo(stream, &state, &id, &graph);
  ignore_cuda(status);
  found = {};
  if (status == cudaSuccess && state == cudaStreamCaptureStatusActive) found = {id + 1, graph};
  if (status == cudaSuccess && state == cudaStreamCaptureStatusInvalidated) found = {capture::broken};
  return status;
}

capture capture_or_none(cudaStream_t stream) noexcept {
  capture found;
  (void)find_capture(stream, found);
  return found;
}

capture capture_on(cudaStream_t stream) {
  capture found;
  const cudaError_t status = find_capture(stream, found);
  require(status != cudaErrorStreamCaptureImplicit,
          "the default stream cannot be used while a blocking stream is being captured; give the captured stream");
  check_cuda(status, "cudaStreamGetCaptureInfo");
  require(found.id != capture::broken, "an earlier call has invalidated this stream's capture; end the capture");
  return found;
}

void refuse_capture_on(cudaStream_t stream, std::string_view what) {
  require(!capture_on(stream), what, " cannot be captured in a CUDA graph; do it before or after the capture");
}

void require_same_capture(cudaStream_t from, cudaStream_t to) {
  require(capture_on(from) == capture_on(to),
          "a handover between streams cannot be captured in a CUDA graph, unless both are in the capture");
}

graph_life give_to_graph(const capture& current, std::shared_ptr<const void> object) {
  using owner = std::shared_ptr<const void>;
  graph_life life = object;
  if (current.graph == nullptr) return life;
  auto held = std::make_unique<owner>(std::move(object));
  cudaUserObject_t handle = nullptr;
  const cudaHostFn_t drop = [](void* pointer) { delete static_cast<owner*>(pointer); };
  check_cuda(cudaUserObjectCreate(&handle, held.get(), drop, 1, cudaUserObjectNoDestructorSync),
             "cudaUserObjectCreate");
  (void)held.release();             // NOLINT(bugprone-unused-return-value): the handle owns it now
  static std::mutex one_at_a_time;  // Devices may share a graph, whose calls CUDA does not serialise.
  const std::lock_guard lock(one_at_a_time);
  const cudaError_t status = cudaGraphRetainUserObject(current.graph, handle, 1, 0);
  ignore_cuda(cudaUserObjectRelease(handle, 1));
  check_cuda(status, "cudaGraphRetainUserObject");
  return life;
}

}  // namespace meshax::detail
