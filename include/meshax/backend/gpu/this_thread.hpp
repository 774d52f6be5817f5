#pragma once

// A thread of the caller's own kernel, whose grid and blocks may have any shape, on cooperative groups. Like
// kernel_launch.hpp it uses CUDA language extensions.

#ifndef __CUDACC__
#error "meshax: this header is for kernels, so this file must be compiled as CUDA (.cu, or nvcc -x cu)"
#endif

#include <cooperative_groups.h>

#include <meshax/backend/gpu/kernel_launch.hpp>

namespace meshax {
namespace detail {

struct caller_warp {
  __device__ static cooperative_groups::thread_block_tile<warp_threads, cooperative_groups::thread_block> tile() {
    return cooperative_groups::tiled_partition<warp_threads>(cooperative_groups::this_thread_block());
  }

  __device__ static int rank() { return static_cast<int>(tile().thread_rank()); }
  __device__ static constexpr int size() { return warp_threads; }
  __device__ static void sync() { tile().sync(); }

  template <class T>
  __device__ static T shuffle(T value, int source) {
    return move_by_words(value, [source](unsigned word) { return tile().shfl(word, source); });
  }
  template <class T>
  __device__ static T shuffle_xor(T value, int mask) {
    return move_by_words(value, [mask](unsigned word) { return tile().shfl_xor(word, mask); });
  }
};

struct caller_block {
  __device__ static int rank() { return static_cast<int>(cooperative_groups::thread_block::thread_rank()); }
  __device__ static int size() { return static_cast<int>(cooperative_groups::thread_block::num_threads()); }
  __device__ static void sync() { cooperative_groups::thread_block::sync(); }
  __device__ static caller_warp warp() { return {}; }

  template <class T>
  __device__ static T* scratch() {
    return block_group::scratch<T>();
  }
};

struct caller_thread {
  __device__ static caller_warp warp() { return {}; }
  __device__ static caller_block block() { return {}; }
  __device__ static index_t block_index() { return static_cast<index_t>(cooperative_groups::grid_group::block_rank()); }
  __device__ static index_t block_count() { return static_cast<index_t>(cooperative_groups::grid_group::num_blocks()); }

  /// Ends the kernel as a failed assert does, whatever NDEBUG says.
  __device__ static void stop([[maybe_unused]] const char* message) {
#if defined(__CUDA_ARCH__) && defined(__linux__)
    __assert_fail(message, __FILE__, __LINE__, "a kernel");
#endif
    __trap();
  }
};

}  // namespace detail

namespace gpu {

/// The calling thread of a kernel. Its `warp()` and `block()` are groups.
__device__ inline detail::caller_thread this_thread() { return {}; }

}  // namespace gpu
}  // namespace meshax
