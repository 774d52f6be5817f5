#pragma once

// Checked CUDA calls, and owners for what they create.

#include <cuda_runtime.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include <meshax/core/error.hpp>

namespace meshax::detail {

/// For clean-up, which has nobody to report to. The error must not surface in the caller's next cudaGetLastError.
inline void ignore_cuda(cudaError_t status) {
  if (status != cudaSuccess) (void)cudaGetLastError();
}

[[noreturn, gnu::cold]] MESHAX_INLINE void fail_cuda(cudaError_t status, std::string_view call);

inline void check_cuda(cudaError_t status, std::string_view call) {
  if (status != cudaSuccess) fail_cuda(status, call);
}

/// Makes a GPU current for a scope.
class current_gpu {
 public:
  explicit MESHAX_INLINE current_gpu(int ordinal);
  current_gpu(const current_gpu&) = delete;
  current_gpu& operator=(const current_gpu&) = delete;
  ~current_gpu() {
    if (previous_ != ordinal_) ignore_cuda(cudaSetDevice(previous_));
  }

 private:
  int ordinal_;
  int previous_ = 0;
};

template <auto Destroy>
struct cuda_deleter {
  template <class T>
  void operator()(T* handle) const {
    ignore_cuda(Destroy(handle));
  }
};

using owned_stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, cuda_deleter<cudaStreamDestroy>>;
using owned_event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, cuda_deleter<cudaEventDestroy>>;
using owned_pool = std::unique_ptr<std::remove_pointer_t<cudaMemPool_t>, cuda_deleter<cudaMemPoolDestroy>>;

/// A stream of the current GPU that does not wait for the default stream. An urgent one has its blocks scheduled first.
MESHAX_INLINE owned_stream make_stream(bool urgent);

MESHAX_INLINE owned_event make_event();
MESHAX_INLINE void record_event(const owned_event& event, cudaStream_t stream);
MESHAX_INLINE void wait_for_event(cudaStream_t stream, const owned_event& event);
MESHAX_INLINE bool has_passed(const owned_event& event);
MESHAX_INLINE bool is_idle(cudaStream_t stream);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/handles.ipp>
#endif
