#pragma once

// For the tests of what instructions mean. They know nothing of the simulator, so a real GPU can confirm them.

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace ptx_test {

inline void require_gpu() {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0) return;
  constexpr int skipped = 77;
  std::puts("skipped: this needs a GPU");
  std::exit(skipped);
}

inline void finish() {
  REQUIRE(cudaGetLastError() == cudaSuccess);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

/// Device memory that starts as a copy of some values.
template <class T>
class buffer {
 public:
  explicit buffer(const std::vector<T>& values) : size_(values.size()) {
    require_gpu();
    REQUIRE(cudaMalloc(&data_, size_ * sizeof(T)) == cudaSuccess);
    REQUIRE(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice) == cudaSuccess);
  }
  explicit buffer(std::size_t size) : buffer(std::vector<T>(size)) {}
  buffer(const buffer&) = delete;
  buffer& operator=(const buffer&) = delete;
  ~buffer() { cudaFree(data_); }

  T* get() const { return data_; }

  std::vector<T> values() const {
    finish();
    std::vector<T> all(size_);
    REQUIRE(cudaMemcpy(all.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost) == cudaSuccess);
    return all;
  }

 private:
  std::size_t size_;
  T* data_ = nullptr;
};

template <class T, class F>
__global__ void tabulate_kernel(T* out, int count, F f) {
  if (const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); i < count) out[i] = f(i);
}

/// `f(i)` from thread i, for each i below `count`.
template <class T, class F>
std::vector<T> on_device(int count, F f, int threads = 64) {
  const buffer<T> out(count);
  tabulate_kernel<<<(count + threads - 1) / threads, threads>>>(out.get(), count, f);
  return out.values();
}

template <class F>
auto on_host(int count, F f) {
  std::vector<decltype(f(0))> out(count);
  for (int i = 0; i < count; ++i) out[i] = f(i);
  return out;
}

}  // namespace ptx_test
