#pragma once

// With this_thread.hpp, the only header with CUDA language extensions.

#ifndef __CUDACC__
#error "meshax: GPU devices launch kernels, so this file must be compiled as CUDA (.cu, or nvcc -x cu)"
#endif

// Kernel parameters are __grid_constant__. CUDA 12 compiles for 5.2 unless it is told otherwise.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "meshax: GPUs need compute capability 7.0 or later; pass nvcc -arch=sm_75, or set CMAKE_CUDA_ARCHITECTURES"
#endif

#include <cuda_runtime.h>

#include <cstring>

#include <meshax/backend/gpu/handles.hpp>
#include <meshax/core/config.hpp>
#include <meshax/core/group.hpp>

namespace meshax::detail {

template <class T, class Move>
__device__ T move_by_words(T value, Move move) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (unsigned& word : words) word = move(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

struct warp_group {
  __device__ static int rank() { return static_cast<int>(threadIdx.x % warp_threads); }
  __device__ static constexpr int size() { return warp_threads; }
  __device__ static void sync() { __syncwarp(); }

  template <class T>
  __device__ static T shuffle(T value, int source) {
    return move_by_words(value, [source](unsigned word) { return __shfl_sync(~0U, word, source); });
  }
  template <class T>
  __device__ static T shuffle_xor(T value, int mask) {
    return move_by_words(value, [mask](unsigned word) { return __shfl_xor_sync(~0U, word, mask); });
  }
};

/// Neighbouring lanes of a warp. Their number is a power of two.
struct lane_group {
  int lanes;

  __device__ int rank() const { return warp_group::rank() & (lanes - 1); }
  __device__ int size() const { return lanes; }
  __device__ void sync() const { __syncwarp(members()); }

  template <class T>
  __device__ T shuffle(T value, int source) const {
    return move_by_words(value, [&](unsigned word) { return __shfl_sync(members(), word, source, lanes); });
  }
  template <class T>
  __device__ T shuffle_xor(T value, int mask) const {
    return move_by_words(value, [&](unsigned word) { return __shfl_xor_sync(members(), word, mask, lanes); });
  }

  __device__ unsigned members() const { return ~0U >> (warp_threads - lanes) << (warp_group::rank() & -lanes); }
};

struct lane_count {
  unsigned before;
  unsigned all;
};

/// Counts the lanes that take part, and have this lane's `bits` lowest bits of `value`. The whole warp makes the call.
/// It votes on each bit, as CUB's radix sort does.
template <class T>
__device__ lane_count count_lanes_alike(T value, int bits, bool takes_part) {
  unsigned alike = __ballot_sync(~0U, takes_part);
#pragma unroll 1
  for (int bit = 0; bit < bits; ++bit) {
    const bool set = (value >> bit & 1) != 0;
    const unsigned votes = __ballot_sync(~0U, set);
    alike &= set ? votes : ~votes;
  }
  const unsigned below = (1U << warp_group::rank()) - 1;
  return {static_cast<unsigned>(__popc(alike & below)), static_cast<unsigned>(__popc(alike))};
}

struct block_group {
  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return static_cast<int>(blockDim.x); }
  __device__ static void sync() { __syncthreads(); }
  __device__ static warp_group warp() { return {}; }

  /// Shared memory for one T from each warp.
  template <class T>
  __device__ static T* scratch() {
    __shared__ __align__(alignof(T)) unsigned char bytes[warp_threads * sizeof(T)];
    return reinterpret_cast<T*>(bytes);
  }
};

/// What a kernel body knows of the thread that runs it.
struct gpu_thread {
  __device__ static index_t rank() { return index_t{blockIdx.x} * blockDim.x + threadIdx.x; }
  __device__ static index_t size() { return index_t{gridDim.x} * blockDim.x; }
  __device__ static int block_index() { return static_cast<int>(blockIdx.x); }
  __device__ static int block_count() { return static_cast<int>(gridDim.x); }
  __device__ static block_group block() { return {}; }
  __device__ static warp_group warp() { return {}; }
  __device__ static lane_group lanes(int count) { return {count}; }

  /// Starts to bring the line at `address` into the L2 cache.
  __device__ static void prefetch(const volatile void* address) { asm volatile("prefetch.L2 [%0];" : : "l"(address)); }

  /// The block's `shared_bytes` of shared memory: uninitialised, aligned to 16 bytes.
  template <class T>
  __device__ static T* shared() {
    extern __shared__ __align__(16) unsigned char meshax_shared_memory[];
    return reinterpret_cast<T*>(meshax_shared_memory);
  }
};

/// A block has 65,536 registers and a thread may take 255. So a body for more than 256 threads gives their number as
/// `block_threads`, and the compiler keeps its registers to what can be launched. Zero sets no bound.
template <class Body>
constexpr int launch_bound() {
  if constexpr (requires { Body::block_threads; }) {
    return Body::block_threads > 256 ? Body::block_threads : 0;
  } else {
    return 0;
  }
}

template <class Body>
inline constexpr int launch_bound_of = launch_bound<Body>();

template <class Body>
__global__ void __launch_bounds__(launch_bound_of<Body>) kernel(const __grid_constant__ Body body) {
  body(gpu_thread{});
}

/// Enqueues `body(gpu_thread)` for every thread of the grid, on the current device.
template <class Body>
cudaError_t launch_kernel(launch_shape shape, cudaStream_t stream, const Body& body) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
  config.blockDim = dim3(static_cast<unsigned>(shape.threads));
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel<Body>, body);
}

/// The most `shared_bytes` that a launch can ask for, beside what the body declares itself.
template <class Body>
std::size_t shared_bytes_left() {
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, kernel<Body>), "cudaFuncGetAttributes");
  return static_cast<std::size_t>(attributes.maxDynamicSharedSizeBytes);
}

}  // namespace meshax::detail
