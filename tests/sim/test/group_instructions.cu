// What warps, blocks and grids do together.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/barrier>

#include "on_device.hpp"

namespace ptx_test {

namespace cg = cooperative_groups;

/// Thread i of two blocks of 64 must get `host` from `device`.
#define CHECK_THREADS(device, host)                                                         \
  check_threads(                                                                            \
      #device, [] __device__(int i) -> unsigned { return static_cast<void>(i), (device); }, \
      [](int i) -> unsigned { return static_cast<void>(i), (host); })

template <class Device, class Host>
void check_threads(const char* text, Device device, Host host) {
  INFO(text);
  CHECK(on_device<unsigned>(128, device) == on_host(128, host));
}

TEST_CASE("shuffles") {
  CHECK_THREADS(__shfl_sync(~0U, i, 37), i / 32 * 32 + 5);
  CHECK_THREADS(__shfl_sync(~0U, i, i + 3, 8), i / 8 * 8 + (i + 3) % 8);
  CHECK_THREADS(__shfl_up_sync(~0U, i, 3, 16), i % 16 < 3 ? i : i - 3);
  CHECK_THREADS(__shfl_down_sync(~0U, i, 5), i % 32 > 26 ? i : i + 5);
  CHECK_THREADS(__shfl_xor_sync(~0U, i, 6), i ^ 6);
  CHECK_THREADS(__shfl_xor_sync(~0U, i, 8, 8), (i & 8) != 0 ? i - 8 : i);
  CHECK_THREADS(__shfl_xor_sync(0xFU << (i % 32 / 4 * 4), i, 1), i ^ 1);
}

__device__ __noinline__ int swap_with_neighbour(int value) { return __shfl_xor_sync(~0U, value, 1); }

TEST_CASE("lanes shuffle with each other from different branches") {
  CHECK_THREADS(i % 2 == 0 ? swap_with_neighbour(i) : __shfl_xor_sync(~0U, 1000 + i, 1), i % 2 == 0 ? 1001 + i : i - 1);
}

__device__ unsigned match_all(int value) {
  int same = 0;
  const unsigned lanes = __match_all_sync(~0U, value, &same);
  return lanes + same * 2;
}

TEST_CASE("votes, matches and reductions") {
  CHECK_THREADS(__ballot_sync(~0U, i % 4 == 1), 0x2222'2222);
  CHECK_THREADS(__ballot_sync(i % 2 == 0 ? 0x5555'5555 : 0xAAAA'AAAA, i % 32 < 4), i % 2 == 0 ? 0x5 : 0xA);
  CHECK_THREADS(__all_sync(~0U, i != 40), i / 32 != 1);
  CHECK_THREADS(__any_sync(~0U, i == 40), i / 32 == 1);
  CHECK_THREADS(__uni_sync(~0U, i < 40), i / 32 != 1);
  CHECK_THREADS(__match_any_sync(~0U, std::int64_t{i % 4} << 40), 0x1111'1111U << i % 4);
  CHECK_THREADS(match_all(i < 40), i / 32 == 1 ? 0 : 1);
  CHECK_THREADS(__reduce_add_sync(~0U, i), i / 32 * 1024 + 496);
  CHECK_THREADS(__reduce_min_sync(~0U, 20 - i), 20 - (i | 31));
  CHECK_THREADS(__reduce_max_sync(~0U, static_cast<unsigned>(i - 1)), i < 32 ? ~0U : (i | 31) - 1);
  CHECK_THREADS(__reduce_and_sync(~0U, i), i & ~31);
  CHECK_THREADS(__reduce_or_sync(~0U, i), i | 31);
  CHECK_THREADS(__reduce_xor_sync(~0U, 3U << i % 32), 1);
}

TEST_CASE("barriers that reduce") {
  CHECK_THREADS(__syncthreads_count(i < 70), i < 64 ? 64 : 6);
  CHECK_THREADS(__syncthreads_and(i != 70) != 0, i < 64);
  CHECK_THREADS(__syncthreads_or(i == 70) != 0, i >= 64);
}

template <unsigned Size>
__device__ auto tile() {
  return cg::tiled_partition<Size>(cg::this_thread_block());
}

__device__ bool is_in_shared_memory(int i) {
  __shared__ int shared;
  static __device__ int global;
  int* volatile chosen = i % 2 == 0 ? &shared : &global;
  return __isShared(chosen) != 0;
}

TEST_CASE("cooperative groups") {
  CHECK_THREADS(static_cast<unsigned>(cg::reduce(tile<8>(), static_cast<float>(i) / 2, cg::plus<float>())),
                i / 8 * 32 + 14);
  CHECK_THREADS(cg::inclusive_scan(tile<16>(), 2), i % 16 * 2 + 2);
  CHECK_THREADS(cg::reduce(tile<64>(), i, cg::greater<int>()) + cg::reduce(tile<64>(), 1, cg::plus<int>()),
                (i | 63) + 64);
  CHECK_THREADS(cg::reduce(cg::labeled_partition(tile<32>(), i % 4), i % 32, cg::plus<int>()), 112 + i % 4 * 8);
  CHECK_THREADS(cg::exclusive_scan(cg::binary_partition(tile<32>(), i % 2 == 0), 1), i % 32 / 2);
  CHECK_THREADS(is_in_shared_memory(i), i % 2 == 0);
}

__global__ void reverse_through_shared(int4* data) {
  __shared__ int4 staged[100];
  const cg::thread_block block = cg::this_thread_block();
  cg::memcpy_async(block, staged, data, cuda::aligned_size_t<16>(sizeof staged));
  cg::wait(block);
  for (unsigned i = threadIdx.x; i < 100; i += blockDim.x) data[i] = staged[99 - i];
}

TEST_CASE("an asynchronous copy to shared memory") {
  const buffer<int> data(on_host(400, [](int i) { return i; }));
  reverse_through_shared<<<1, 64>>>(reinterpret_cast<int4*>(data.get()));
  CHECK(data.values() == on_host(400, [](int i) { return (99 - i / 4) * 4 + i % 4; }));
}

__global__ void rotate_blocks(int* data, int turns) {
  const cg::grid_group grid = cg::this_grid();
  for (int turn = 0; turn < turns; ++turn) {
    const int next = data[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
    data[grid.thread_rank()] = next;
    grid.sync();
  }
}

TEST_CASE("a cooperative launch synchronises its grid") {
  const buffer<int> data(on_host(12 * 64, [](int i) { return i; }));
  int* pointer = data.get();
  int turns = 3;
  void* arguments[] = {static_cast<void*>(&pointer), &turns};
  REQUIRE(cudaLaunchCooperativeKernel(rotate_blocks, 12, 64, arguments) == cudaSuccess);
  CHECK(data.values() == on_host(12 * 64, [](int i) { return (i + 3 * 64) % (12 * 64); }));
}

#ifdef __NVCC__  // clang has no managed variables.
__managed__ int managed_total = 3;
#else
__device__ int managed_total = 3;
#endif

__global__ void add_to_total(const int* values) { atomicAdd(&managed_total, values[threadIdx.x]); }

TEST_CASE("the host and kernels share managed memory") {
  require_gpu();
  int* values = nullptr;
  REQUIRE(cudaMallocManaged(&values, 2 * sizeof(int)) == cudaSuccess);
  values[0] = 10;
  values[1] = 20;
  managed_total += 100;
  add_to_total<<<1, 2>>>(values);
  finish();
  CHECK(managed_total == 133);
  CHECK(cudaFree(values) == cudaSuccess);
}

}  // namespace ptx_test
