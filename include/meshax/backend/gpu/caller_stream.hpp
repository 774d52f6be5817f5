#pragma once

#include <cuda_runtime.h>
#include <pthread.h>

namespace meshax::detail {

// gpu::stream has replaced stream 0 with one of these.
inline bool is_per_thread(cudaStream_t stream) { return stream == cudaStreamPerThread; }
inline bool is_legacy(cudaStream_t stream) { return stream == cudaStreamLegacy; }

/// A stream of the caller's that any thread may need. On another thread cudaStreamPerThread would mean another stream,
/// so there the legacy stream stands in: it waits for every thread's default stream, and they for it.
class caller_stream {
 public:
  explicit caller_stream(cudaStream_t handle) : handle_(handle) {
    if (is_per_thread(handle)) owner_ = pthread_self();
  }

  cudaStream_t get() const {
    return is_per_thread(handle_) && pthread_equal(owner_, pthread_self()) == 0 ? cudaStreamLegacy : handle_;
  }

  friend bool operator==(const caller_stream&, const caller_stream&) = default;

 private:
  cudaStream_t handle_;
  pthread_t owner_{};
};

}  // namespace meshax::detail
