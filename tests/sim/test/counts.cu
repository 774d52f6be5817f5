#include <array>

#include "fixture.hpp"

namespace sim::test::counting {

__global__ void gather(float* to, const float* from, long stride, int passes) {
  for (int pass = 0; pass < passes; ++pass)
    to[thread_rank()] += static_cast<const volatile float*>(from)[thread_rank() * stride];
}

TEST_CASE("bytes count each sector once a kernel, and sectors once an access") {
  reset();
  auto* to = zeros<float>(64);
  auto* from = zeros<float>(512);
  const auto cost_of = [&](long stride, int passes) {
    reset_counts();
    gather<<<2, 32>>>(to, from, stride, passes);
    return counts();
  };
  // `to` has 8 sectors, which are read and written.
  CHECK(cost_of(1, 1).bytes == (16 + 8) * 32L);
  CHECK(cost_of(1, 1).sectors == 16 + 8);
  CHECK(cost_of(0, 1).bytes == (16 + 1) * 32L);
  CHECK(cost_of(0, 1).sectors == 16 + 2);
  CHECK(cost_of(8, 1).sectors == 16 + 64);
  CHECK(cost_of(8, 3).bytes == (16 + 64) * 32L);
  CHECK(cost_of(8, 3).sectors >= 16 + 3 * 64);
  CHECK(cost_of(8, 3).same_address_atomics == 0);
}

TEST_CASE("the busiest address in device memory gives the count of atomics") {
  reset();
  int* data = zeros(4);
  const auto count = [data] __device__() {
    __shared__ int in_block;
    atomicExch(&in_block, 0);
    atomicAdd(data + (thread_rank() < 50 ? 0 : 1 + thread_rank() % 3), 1);
  };
  ok(launch_kernel({1, 128}, nullptr, count));
  CHECK(counts().same_address_atomics == 50);
  ok(launch_kernel({1, 8}, nullptr, count));
  CHECK(counts().same_address_atomics == 58);
  reset_counts();
  ok(launch_kernel({1, 8}, nullptr, count));
  CHECK(counts().same_address_atomics == 8);
}

TEST_CASE("only atomics on floats count as float atomics") {
  reset();
  int* whole = zeros(1);
  auto* real = zeros<float>(1);
  const auto add = [whole, real] __device__() {
    atomicAdd(whole, 1);
    if (thread_rank() < 5) atomicAdd(real, 1.0F);
  };
  ok(launch_kernel({1, 64}, nullptr, add));
  CHECK(counts().float_atomics == 5);
}

TEST_CASE("copies and memsets count the device memory that they touch") {
  reset();
  int* data = zeros(8);
  reset_counts();
  ok(cudaMemsetAsync(data, 0, 4, nullptr));
  ok(cudaMemcpyAsync(data + 4, data, 16, cudaMemcpyDefault, nullptr));
  download(data, 2, nullptr);
  CHECK(counts().copies == 2);
  CHECK(counts().copied_bytes == 4 + 2 * 16 + 8);
  CHECK(counts().bytes == 0);
}

TEST_CASE("launches are kernels and memsets, on the busiest GPU") {
  reset();
  ok(cudaMemsetAsync(zeros(1), 0, sizeof(int), nullptr));
  ok(launch_kernel({1, 1}, nullptr, idle{}));
  ok(cudaSetDevice(1));
  for (int n = 0; n < 3; ++n) ok(launch_kernel({1, 1}, nullptr, idle{}));
  CHECK(counts(0).launches == 2);
  CHECK(counts().launches == 3);
}

TEST_CASE("the host waits once for all the values that one wait brings") {
  reset();
  cudaStream_t stream = new_stream();
  int* data = zeros(2, stream);
  int* pinned = nullptr;
  ok(cudaMallocHost(&pinned, 2 * sizeof(int)));
  ok(cudaStreamSynchronize(stream));
  CHECK(counts().host_waits == 0);
  for (int k = 0; k < 2; ++k) ok(cudaMemcpyAsync(pinned + k, data + k, sizeof(int), cudaMemcpyDefault, stream));
  while (cudaStreamQuery(stream) == cudaErrorNotReady) continue;
  ok(cudaStreamSynchronize(stream));
  CHECK(counts().host_waits == 1);
  ok(launch_kernel({1, 1}, stream, assign{pinned, data}));
  ok(cudaStreamSynchronize(stream));
  download(data, 1, stream);
  CHECK(counts().host_waits == 3);
}

TEST_CASE("a group counts once on each GPU, however many transfers it holds") {
  reset({.gpus = 2});
  std::array<ncclComm_t, 2> comms{};
  ok(ncclCommInitAll(comms.data(), 2, nullptr));
  for (int group = 0; group < 3; ++group) {
    ok(ncclGroupStart());
    for (int rank = 0; rank < 2; ++rank) {
      ok(cudaSetDevice(rank));
      int* data = zeros(2);
      ok(ncclSend(data, 1, ncclInt, 1 - rank, comms[rank], nullptr));
      ok(ncclRecv(data + 1, 1, ncclInt, 1 - rank, comms[rank], nullptr));
    }
    ok(ncclGroupEnd());
  }
  CHECK(counts(0).nccl_groups == 3);
  CHECK(counts(1).nccl_groups == 3);
  CHECK(counts().launches == 0);
  CHECK(broken_rules().empty());
}

}  // namespace sim::test::counting
