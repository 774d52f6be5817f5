#pragma once

// What meshax needs to know of CUDA's stream capture, whoever began it.

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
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

MESHAX_INLINE cudaError_t find_capture(cudaStream_t stream, capture& found) noexcept;

/// For clean-up, which cannot throw.
MESHAX_INLINE capture capture_or_none(cudaStream_t stream) noexcept;

/// The capture that keeps ordinary work off a stream. For the legacy stream that is any blocking stream's, which CUDA
/// does not identify, so it counts as a broken one.
inline capture obstacle_on(cudaStream_t stream) noexcept {
  capture found;
  return find_capture(stream, found) == cudaErrorStreamCaptureImplicit ? capture{capture::broken} : found;
}

MESHAX_INLINE capture capture_on(cudaStream_t stream);
MESHAX_INLINE void refuse_capture_on(cudaStream_t stream, std::string_view what);
MESHAX_INLINE void require_same_capture(cudaStream_t from, cudaStream_t to);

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
MESHAX_INLINE graph_life give_to_graph(const capture& current, std::shared_ptr<const void> object);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/graph/impl/capture.ipp>
#endif
