#pragma once

// What meshax needs to know of CUDA's stream capture, whoever began it.

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include <meshax/backend/gpu/handles.hpp>

namespace meshax::detail {

/// The capture that a stream is in.
struct capture {
  /// The id of a capture that a forbidden call has broken, and that has yet to be ended.
  static constexpr std::uint64_t broken = ~std::uint64_t{0};

  std::uint64_t id = 0;  // zero for none
  cudaGraph_t graph = nullptr;

  explicit operator bool() const { return id != 0; }
  friend bool operator==(const capture& a, const capture& b) { return a.id == b.id; }
};

inline cudaError_t find_capture(cudaStream_t stream, capture& found) noexcept {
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

/// For clean-up, which cannot throw.
inline capture capture_or_none(cudaStream_t stream) noexcept {
  capture found;
  (void)find_capture(stream, found);
  return found;
}

/// The capture that keeps ordinary work off a stream. For the legacy stream that is any blocking stream's, which CUDA
/// does not identify, so it counts as a broken one.
inline capture obstacle_on(cudaStream_t stream) noexcept {
  capture found;
  return find_capture(stream, found) == cudaErrorStreamCaptureImplicit ? capture{capture::broken} : found;
}

inline capture capture_on(cudaStream_t stream) {
  capture found;
  const cudaError_t status = find_capture(stream, found);
  require(status != cudaErrorStreamCaptureImplicit,
          "the default stream cannot be used while a blocking stream is being captured; give the captured stream");
  check_cuda(status, "cudaStreamGetCaptureInfo");
  require(found.id != capture::broken, "an earlier call has invalidated this stream's capture; end the capture");
  return found;
}

inline void refuse_capture_on(cudaStream_t stream, std::string_view what) {
  require(!capture_on(stream), what, " cannot be captured in a CUDA graph; do it before or after the capture");
}

inline void require_same_capture(cudaStream_t from, cudaStream_t to) {
  require(capture_on(from) == capture_on(to),
          "a handover between streams cannot be captured in a CUDA graph, unless both are in the capture");
}

/// A scope in which this thread may allocate, free and wait on uncaptured streams. Otherwise such a call invalidates
/// any capture in CUDA's global mode, even another thread's.
class beside_captures {
 public:
  beside_captures() : status_(cudaThreadExchangeStreamCaptureMode(&mode_)) { ignore_cuda(status_); }
  beside_captures(const beside_captures&) = delete;
  beside_captures& operator=(const beside_captures&) = delete;
  ~beside_captures() {
    if (status_ == cudaSuccess) ignore_cuda(cudaThreadExchangeStreamCaptureMode(&mode_));
  }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
  cudaError_t status_;
};

/// Expires once a graph and its instances are destroyed and their launches are over.
using graph_life = std::weak_ptr<const void>;

/// Has the graph own `object`. CUDA drops it on a thread of its own, which must make no CUDA call.
inline graph_life give_to_graph(const capture& current, std::shared_ptr<const void> object) {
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
