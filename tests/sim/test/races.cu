// What races, and what PTX's memory model orders.

#include <cuda/atomic>

#include "fixture.hpp"

namespace sim::test::races {

using ::test::check_mentions;

/// Each verdict must hold under any schedule.
void fresh_machine() { reset({.seed = GENERATE(0U, 1U, 2U, 3U)}); }

std::string race_if(bool races) { return races ? "race" : ""; }

enum class barrier { none, shuffle, half_warp, warp, pair_of_warps, block };

/// Thread 0 hands a value to `reader`, through shared memory if `global` is null.
__global__ void hand_over(int* global, unsigned reader, barrier between, int* out) {
  __shared__ int shared;
  int* cell = global == nullptr ? &shared : global;
  if (threadIdx.x == 0) *cell = 7;
  if (between == barrier::shuffle) __shfl_sync(~0U, 0, 0);
  if (between == barrier::half_warp) __syncwarp(threadIdx.x % 32 < 16 ? 0xFFFF : 0xFFFF0000);
  if (between == barrier::warp) __syncwarp();
  if (between == barrier::pair_of_warps) asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 64) : "memory");
  if (between == barrier::block) __syncthreads();
  if (threadIdx.x == reader) *out = *cell;
}

TEST_CASE("a barrier orders just the threads that it joins") {
  fresh_machine();
  int* out = zeros(2);
  int* cell = GENERATE(false, true) ? out + 1 : nullptr;
  const std::pair<unsigned, barrier> least_that_suffices[] = {{0, barrier::none},
                                                              {15, barrier::half_warp},
                                                              {16, barrier::warp},
                                                              {32, barrier::pair_of_warps},
                                                              {64, barrier::block}};
  for (const auto& [reader, least] : least_that_suffices) {
    for (int kind = 0; kind <= static_cast<int>(barrier::block); ++kind) {
      CAPTURE(reader, kind);
      hand_over<<<1, 128>>>(cell, reader, static_cast<barrier>(kind), out);
      CHECK(broken_rules() == race_if(kind < static_cast<int>(least)));
    }
  }
}

__global__ void increment(int* total) { ++*total; }

TEST_CASE("a race's report names the kernel, both instructions and both threads") {
  fresh_machine();
  increment<<<2, 1>>>(zeros(1));
  check_mentions(only_report(), "race: `", "st.global.u32", "thread 0 of block 0", "thread 0 of block 1",
                 "offset 0 of an allocation of 4 bytes", "races::increment");
}

TEST_CASE("a write races with any earlier reader, and a block's barrier does not reach other blocks") {
  fresh_machine();
  const unsigned blocks = GENERATE(1, 2);
  const bool synchronises = GENERATE(false, true);
  int* data = zeros(1 + 2 * 96);
  ok(launch_kernel({blocks, 96}, nullptr, [=] __device__() {
    data[1 + thread_rank()] = data[0];
    __syncwarp();
    if (synchronises) __syncthreads();
    if (thread_rank() == 0) data[0] = 1;
  }));
  CHECK(broken_rules() == race_if(blocks == 2 || !synchronises));
}

TEST_CASE("neighbouring bytes are apart, and a wide access covers them") {
  fresh_machine();
  const bool reads_word = GENERATE(false, true);
  int* data = zeros(17);
  ok(launch_kernel({1, 64}, nullptr, [=] __device__() {
    reinterpret_cast<char*>(data)[threadIdx.x] = 1;
    if (reads_word && threadIdx.x == 5) data[16] = data[1];
  }));
  CHECK(broken_rules() == race_if(reads_word));
}

TEST_CASE("two lanes race even in one store of one value") {
  fresh_machine();
  int* data = zeros(1);
  ok(launch_kernel({1, 2}, nullptr, [=] __device__() { *data = 1; }));
  CHECK(broken_rules() == "race");
}

TEST_CASE("a plain load may guess for a compare-and-swap, if the swap always checks it") {
  fresh_machine();
  int* data = zeros(1);
  ok(launch_kernel({2, 40}, nullptr, [=] __device__() {
    int seen = *data;
    for (int guess = ~seen; guess != seen;) {
      guess = seen;
      seen = atomicCAS(data, guess, guess + 2);
    }
  }));
  CHECK(download(data, 1, nullptr)[0] == 160);
  CHECK(broken_rules().empty());
  ok(launch_kernel({2, 40}, nullptr, [=] __device__() {
    if (const int seen = *data; seen < 200) atomicCAS(data, seen, 200);
  }));
  CHECK(broken_rules() == "race");
}

TEST_CASE("a block that keeps storing while it waits lets the others start") {
  fresh_machine();
  int* data = zeros(21);
  ok(launch_kernel({20, 1}, nullptr, [=] __device__() {
    volatile int* const turn = data + 20;
    for (int spins = 0; *turn != static_cast<int>(blockIdx.x);) const_cast<volatile int*>(data)[blockIdx.x] = ++spins;
    *turn = static_cast<int>(blockIdx.x) + 1;
  }));
  CHECK(download(data, 21, nullptr)[20] == 20);
}

TEST_CASE("atomics race only with plain accesses, or outside their scope") {
  fresh_machine();
  int* data = zeros(2);
  ok(launch_kernel({3, 64}, nullptr, [=] __device__() { atomicAdd(data, *static_cast<volatile int*>(data) >= 0); }));
  ok(launch_kernel({1, 64}, nullptr, [=] __device__() { atomicAdd_block(data, 1); }));
  CHECK(download(data, 1, nullptr)[0] == 256);
  CHECK(broken_rules().empty());

  ok(launch_kernel({2, 1}, nullptr, [=] __device__() { atomicAdd_block(data, 1); }));
  CHECK(broken_rules() == "race");
  ok(launch_kernel({1, 64}, nullptr, [=] __device__() {
    atomicAdd(data, 1);
    if (threadIdx.x == 0) data[1] = data[0];
  }));
  CHECK(broken_rules() == "race");
}

enum class order { relaxed, block_fence, fence, on_the_flag };

__device__ void raise(int* flag, order how) {
  if (how == order::block_fence) __threadfence_block();
  if (how == order::fence) __threadfence();
  if (how == order::on_the_flag) return cuda::atomic_ref<int>(*flag).store(1, cuda::memory_order_release);
  *static_cast<volatile int*>(flag) = 1;
}

__device__ void await(int* flag, order how) {
  while (how == order::on_the_flag && cuda::atomic_ref<int>(*flag).load(cuda::memory_order_acquire) == 0) continue;
  while (*static_cast<volatile int*>(flag) == 0) continue;
  if (how == order::block_fence) __threadfence_block();
  if (how == order::fence) __threadfence();
}

__global__ void pass_message(int* data, int sender, int receiver, order sending, order receiving) {
  if (thread_rank() == receiver) {
    await(data, receiving);
    data[2] = data[1];
  }
  if (thread_rank() == sender) {
    data[1] = 7;
    raise(data, sending);
  }
}

TEST_CASE("a flag orders data if both sides fence it widely enough") {
  fresh_machine();
  for (const order sending : {order::relaxed, order::block_fence, order::fence, order::on_the_flag}) {
    for (const order receiving : {order::relaxed, order::block_fence, order::fence, order::on_the_flag}) {
      for (const int receiver : {0, 32, 64, 600}) {  // The first is in the sender's warp.
        CAPTURE(sending, receiving, receiver);
        int* data = zeros(3);
        pass_message<<<10, 64>>>(data, 1, receiver, sending, receiving);
        CHECK(download(data, 3, nullptr)[2] == 7);
        CHECK(broken_rules() ==
              race_if(std::min(sending, receiving) < (receiver < 64 ? order::block_fence : order::fence)));
      }
    }
  }
}

TEST_CASE("the last block to finish may read what all the others wrote") {
  fresh_machine();
  const bool fences = GENERATE(false, true);
  constexpr int blocks = 20;
  int* data = zeros(2 + blocks * 64);
  ok(launch_kernel({blocks, 64}, nullptr, [=] __device__() {
    data[2 + thread_rank()] = 1;
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
      if (fences) __threadfence();
      last = atomicAdd(data, 1) == blocks - 1;
      __threadfence();
    }
    if (__syncthreads_or(last) == 0) return;
    for (unsigned i = threadIdx.x; i < blocks * 64; i += 64) atomicAdd(data + 1, data[2 + i]);
  }));
  CHECK(download(data, 2, nullptr)[1] == blocks * 64);
  CHECK(broken_rules() == race_if(!fences));
}

TEST_CASE("the lanes of one warp can contend for a lock") {
  fresh_machine();
  int* data = zeros(2);
  ok(launch_kernel({2, 40}, nullptr, [=] __device__() {
    while (atomicCAS(data, 0, 1) != 0) continue;
    __threadfence();
    ++data[1];
    __threadfence();
    atomicExch(data, 0);
  }));
  CHECK(download(data, 2, nullptr)[1] == 80);
  CHECK(broken_rules().empty());
}

TEST_CASE("unordered kernels race where their bytes overlap") {
  fresh_machine();
  const bool overlaps = GENERATE(false, true);
  const bool waits = GENERATE(false, true);
  int* data = zeros(2);
  increment<<<1, 1>>>(data);
  ok(cudaDeviceSynchronize());
  cudaStream_t first = new_stream();
  cudaStream_t second = new_stream();
  increment<<<1, 1, 0, first>>>(data);
  if (waits) ok(cudaStreamWaitEvent(second, recorded(first)));
  increment<<<1, 1, 0, second>>>(overlaps ? data : data + 1);
  CHECK(broken_rules() == race_if(overlaps && !waits));
}

TEST_CASE("a kernel can wait for one on another stream, and deadlocks if that never comes") {
  reset({.seed = GENERATE(0U, 1U, 2U, 3U), .patience = 100ms});
  const bool comes = GENERATE(false, true);
  int* data = zeros(3);
  pass_message<<<1, 1>>>(data, -1, -1, order::fence, order::fence);
  ok(cudaDeviceSynchronize());
  cudaStream_t waiting = new_stream();
  pass_message<<<1, 1, 0, waiting>>>(data, -1, 0, order::fence, order::fence);
  pass_message<<<1, 1, 0, comes ? new_stream() : waiting>>>(data, 0, -1, order::fence, order::fence);
  CHECK(cudaDeviceSynchronize() == (comes ? cudaSuccess : cudaErrorLaunchTimeout));
  CHECK(broken_rules() == (comes ? "" : "deadlock"));
}

}  // namespace sim::test::races
