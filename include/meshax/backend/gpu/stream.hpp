#pragma once

#include <cuda_runtime.h>

#include <cuda/std/version>

// Newer CCCL warns of <cuda/stream_ref>. In CUDA 12.4's, that header is empty without a macro, and the caller may have
// included it so already.
#if __has_include(<cuda/stream>)
#include <cuda/stream>
#elif defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE) || CCCL_VERSION >= 2004000
#include <cuda/stream_ref>
#else
#undef _CUDA_STREAM_REF
#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#include <cuda/stream_ref>
#undef LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#endif

namespace meshax::gpu {

/// A borrowed stream, which converts to and from cudaStream_t and cuda::stream_ref. The second is its base, since with
/// two conversion functions `cuda::stream_ref{stream}` would be ambiguous.
///
/// What stream 0 means depends on each file's `--default-stream`, which the compiled mode cannot see. So every stream
/// of the caller's enters through this class, which replaces 0 with cudaStreamLegacy or cudaStreamPerThread. What does
/// that is always inlined, or the linker would pick one file's meaning for all.
class stream : public ::cuda::stream_ref {
 public:
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  [[gnu::always_inline]] stream(cudaStream_t handle = nullptr)
      : ::cuda::stream_ref(handle == nullptr ? cudaStreamPerThread : handle) {}
#else
  [[gnu::always_inline]] stream(cudaStream_t handle = nullptr)
      : ::cuda::stream_ref(handle == nullptr ? cudaStreamLegacy : handle) {}
#endif
  [[gnu::always_inline]] stream(const ::cuda::stream_ref& other) : stream(other.get()) {}

  operator cudaStream_t() const { return get(); }
  cudaStream_t get() const { return ::cuda::stream_ref::get(); }

  // Each is a better match than both the base's comparison and that of two handles. nvcc does not find `!=` for a
  // handle by itself.
  friend bool operator==(const stream& a, const stream& b) { return a.get() == b.get(); }
  [[gnu::always_inline]] friend bool operator==(const stream& a, cudaStream_t b) { return a == stream(b); }
  [[gnu::always_inline]] friend bool operator!=(const stream& a, cudaStream_t b) { return !(a == b); }
  [[gnu::always_inline]] friend bool operator==(cudaStream_t a, const stream& b) { return b == a; }
  [[gnu::always_inline]] friend bool operator!=(cudaStream_t a, const stream& b) { return !(b == a); }
  [[gnu::always_inline]] friend bool operator==(const stream& a, const ::cuda::stream_ref& b) { return a == stream(b); }
};

}  // namespace meshax::gpu
