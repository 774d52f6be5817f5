#pragma once

// Helpers for the simulator's own tests.

#include <cuda_runtime.h>
#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <sim/control.hpp>

#include "support/catch.hpp"

namespace sim::test {

using namespace std::chrono_literals;

// These throw, since Catch2's assertions work only on the main thread.
inline void ok(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorName(error));
}
inline void ok(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetErrorString(result));
}

/// The distinct kinds of the violations since the last call, joined by commas.
inline std::string broken_rules() {
  std::string kinds;
  for (const std::string& text : violations()) {
    const std::string kind = text.substr(0, text.find(':'));
    if (kinds.find(kind) == std::string::npos) kinds += (kinds.empty() ? "" : ",") + kind;
  }
  clear_violations();
  return kinds;
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  ok(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t recorded(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  ok(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  ok(cudaEventRecord(event, stream));
  return event;
}

template <class T = int>
T* device_array(std::size_t count, cudaStream_t stream) {
  T* data = nullptr;
  ok(cudaMallocAsync(&data, count * sizeof(T), stream));
  return data;
}

template <class T>
T* upload(const std::vector<T>& values, cudaStream_t stream) {
  T* data = device_array<T>(values.size(), stream);
  ok(cudaMemcpyAsync(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice, stream));
  return data;
}

template <class T>
std::vector<T> download(const T* data, std::size_t count, cudaStream_t stream) {
  std::vector<T> values(count);
  ok(cudaMemcpyAsync(values.data(), data, count * sizeof(T), cudaMemcpyDefault, stream));
  return values;
}

template <class T = int>
T* zeros(std::size_t count, cudaStream_t stream = nullptr) {
  return upload(std::vector<T>(count), stream);
}

template <class Body>
__global__ void run_body(Body body) {
  body();
}

struct shape {
  dim3 blocks, threads;
  std::size_t shared_bytes = 0;
};

template <class Body>
cudaError_t launch_kernel(shape s, cudaStream_t stream, Body body) {
  const cudaLaunchConfig_t config{s.blocks, s.threads, s.shared_bytes, stream};
  return cudaLaunchKernelEx(&config, run_body<Body>, body);
}

__device__ inline int thread_rank() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

/// A kernel that copies one element.
struct assign {
  int* to;
  const int* from;
  __device__ void operator()() const {
    if (thread_rank() == 0) *to = *from;
  }
};

struct idle {
  __device__ void operator()() const {}
};

/// The one violation since the last call.
inline std::string only_report() {
  const std::vector<std::string> reports = violations();
  clear_violations();
  return reports.size() == 1 ? reports[0] : std::to_string(reports.size()) + " violations";
}

/// Runs `body(rank)` on a thread per GPU.
template <class Body>
void on_gpus(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; ++rank) {
    threads.emplace_back([&body, rank] {
      ok(cudaSetDevice(rank));
      body(rank);
    });
  }
}

}  // namespace sim::test
