// How kernels are launched and run, and the faults that end them.

#include <cassert>
#include <numeric>
#include <set>

#include "fixture.hpp"

namespace sim::test::kernels {

using ::test::check_mentions;

__global__ void log_order(int* log, int count) { log[atomicAdd(log + count, 1)] = thread_rank(); }

TEST_CASE("every thread runs once, in an order that the seed decides") {
  constexpr int count = 5 * 80;
  const auto order_under = [](std::uint64_t seed) {
    reset({.seed = seed});
    int* log = zeros(count + 1);
    log_order<<<5, 80>>>(log, count);
    return download(log, count, nullptr);
  };
  std::vector<int> expected(count);
  std::iota(expected.begin(), expected.end(), 0);
  std::set<int> first_warps;
  bool blocks_interleave = false;
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    const std::vector<int> order = order_under(seed);
    CHECK(std::ranges::is_permutation(order, expected));
    CHECK(order == order_under(seed));
    first_warps.insert(order[0] / 32);
    blocks_interleave |= order[0] / 80 != order[79] / 80;
  }
  CHECK(first_warps.size() > 5);
  CHECK(blocks_interleave);
}

TEST_CASE("grids and blocks have three dimensions") {
  reset();
  int* out = zeros(720);
  ok(launch_kernel({{2, 3, 2}, {5, 4, 3}}, nullptr, [out] __device__() {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned lane = 0;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[block * 60 + thread] += lane == thread % 32 ? 1 : 100;
  }));
  CHECK(download(out, 720, nullptr) == std::vector<int>(720, 1));
  CHECK(broken_rules().empty());
}

__device__ int counter = 5;
__device__ int* counter_address = &counter;
__constant__ float weights[3] = {1, 2, 4};

__global__ void use_variables(float* out) { *out = weights[threadIdx.x + 2] * static_cast<float>(++*counter_address); }

TEST_CASE("each GPU has its own copy of a variable, with its initial value") {
  reset();
  const auto run = [] {
    auto* out = zeros<float>(1);
    use_variables<<<1, 1>>>(out);
    return download(out, 1, nullptr)[0];
  };
  CHECK(run() == 24);
  const float heavier = 10;
  ok(cudaMemcpyToSymbol(weights, &heavier, sizeof heavier, 2 * sizeof(float)));
  CHECK(run() == 70);
  int seen = 0;
  ok(cudaMemcpyFromSymbol(&seen, counter, sizeof seen));
  CHECK(seen == 7);
  ok(cudaSetDevice(1));
  CHECK(run() == 24);
  CHECK(broken_rules().empty());
}

__host__ __device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

struct triple {
  double a;
  char b;
  int c[3];
};

__host__ __device__ __noinline__ triple rotated(triple t, const int* by) {
  return {t.a + *by, static_cast<char>(t.b + 1), {t.c[*by % 3], t.c[(*by + 1) % 3], t.c[(*by + 2) % 3]}};
}

struct figure {
  __host__ __device__ virtual int corners() const { return 0; }
};
struct square : figure {
  __host__ __device__ int corners() const override { return 4; }
};

__host__ __device__ int with_calls(int n) {
  int table[20];
  for (int k = 0; k < 20; ++k) table[k] = k * n;
  const triple t = rotated({0.5, 'a', {n, 2, 3}}, table + n % 20);
  const figure plain;
  const square boxy;
  const figure* chosen = n % 3 == 0 ? &plain : &boxy;
  return fibonacci(n % 11) + static_cast<int>(t.a) + t.b + t.c[1] + chosen->corners();
}

TEST_CASE("lanes diverge through recursion, virtual calls and local arrays") {
  reset();
  int* out = zeros(70);
  ok(launch_kernel({1, 70}, nullptr, [out] __device__() { out[thread_rank()] = with_calls(thread_rank()); }));
  std::vector<int> expected(70);
  for (int n = 0; n < 70; ++n) expected[n] = with_calls(n);
  CHECK(download(out, 70, nullptr) == expected);
  CHECK(broken_rules().empty());
}

TEST_CASE("lanes meet again after a loop that they leave at different times") {
  reset();
  auto* masks = zeros<unsigned>(64);
  ok(launch_kernel({1, 32}, nullptr, [masks] __device__() {
    unsigned value = threadIdx.x + 1;
    while (value != 1) value = value % 2 == 0 ? value / 2 : 3 * value + 1 + masks[32 + threadIdx.x]++ * 0;
    masks[threadIdx.x] = __activemask();
  }));
  CHECK(download(masks, 32, nullptr) == std::vector<unsigned>(32, ~0U));
}

TEST_CASE("a kernel has a heap") {
  reset();
  int* out = zeros(1);
  ok(launch_kernel({1, 4}, nullptr, [out] __device__() {
    volatile int* own = new int(thread_rank());
    atomicAdd(out, *own);
    delete own;
  }));
  CHECK(download(out, 1, nullptr)[0] == 6);
  CHECK(live().allocations == 1);
}

__global__ void overrun_shared(int* out, int index) {
  __shared__ int first[8];
  __shared__ int second[8];
  first[threadIdx.x] = second[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = first[index] + second[7 - threadIdx.x];
}

__global__ void load_wide(int4* to, const int4* from) { *to = *from; }

__global__ void call_through(int (*f)(int), int* out) { *out = f(1); }

int on_the_host(int n) { return n; }

TEST_CASE("a fault ends the kernel, fails its stream, and names the kernel and the instruction") {
  reset();
  int* data = zeros(16);
  const auto fails = [](cudaError_t error, auto... words) {
    CHECK(cudaStreamSynchronize(nullptr) == error);
    check_mentions(only_report(), words...);
  };
  SECTION("a misaligned vector") {
    load_wide<<<1, 1>>>(reinterpret_cast<int4*>(data), reinterpret_cast<int4*>(data + 6));
    fails(cudaErrorMisalignedAddress, "misaligned: `ld.global.v4", "no multiple of 16", "kernels::load_wide");
  }
  SECTION("pageable memory") {
    const std::vector<int4> on_host(1);
    load_wide<<<1, 1>>>(reinterpret_cast<int4*>(data), on_host.data());
    fails(cudaErrorIllegalAddress, "host address: `ld.global.v4", "pageable", "kernels::load_wide");
  }
  SECTION("a null pointer") {
    load_wide<<<1, 1>>>(nullptr, reinterpret_cast<int4*>(data));
    fails(cudaErrorIllegalAddress, "out of bounds: `st.global.v4", "0x0 is in no allocation");
  }
  SECTION("a vector that only begins inside") {
    load_wide<<<1, 1>>>(reinterpret_cast<int4*>(data), reinterpret_cast<int4*>(zeros(3)));
    fails(cudaErrorIllegalAddress, "out of bounds", "offset 0 of an allocation of 12 bytes");
  }
  SECTION("a shared array, beside another") {
    overrun_shared<<<1, 8>>>(data, GENERATE(-1, 8));
    fails(cudaErrorIllegalAddress, "out of bounds: `ld.shared", "kernels::overrun_shared");
  }
  SECTION("too little dynamic shared memory") {
    ok(launch_kernel({1, 32, 31 * sizeof(int)}, nullptr, [] __device__() {
      extern __shared__ int dynamic[];
      dynamic[threadIdx.x] = 0;
    }));
    fails(cudaErrorIllegalAddress, "out of bounds: `st.shared", "thread 31 of block 0", "124 bytes");
  }
  SECTION("a local array") {
    ok(launch_kernel({1, 1}, nullptr, [data] __device__() {
      volatile int own[4] = {};
      data[1] = own[data[0] + 4];
    }));
    fails(cudaErrorIllegalAddress, "out of bounds", "local memory");
  }
  SECTION("a host function") {
    call_through<<<1, 1>>>(on_the_host, data);
    fails(cudaErrorInvalidPc, "host pointer: `call", "kernels::call_through");
  }
  SECTION("an assertion") {
    ok(launch_kernel({1, 1}, nullptr, [] __device__() {
#ifdef __CUDA_ARCH__
      __assert_fail("all is well", "file.cu", 7, "f");  // as assert calls it, whatever NDEBUG says
#endif
    }));
    fails(cudaErrorAssert, "assertion", "file.cu:7: all is well");
  }
  SECTION("a trap") {
    ok(launch_kernel({1, 1}, nullptr, [] __device__() { __trap(); }));
    fails(cudaErrorLaunchFailure, "trap: `trap`");
  }
  SECTION("an opcode that the simulator lacks") {
    ok(launch_kernel({1, 1}, nullptr, [] __device__() { asm volatile("pmevent 1;"); }));
    fails(cudaErrorLaunchFailure, "unsupported: `pmevent 1`");
  }
  SECTION("a modifier that it lacks") {
    ok(launch_kernel({1, 1}, nullptr, [data] __device__() { asm("prmt.b32.rc8 %0, %0, %0, 1;" : "+r"(*data)); }));
    fails(cudaErrorLaunchFailure, "unsupported: `prmt.b32.rc8", "modifier .rc8");
  }
  SECTION("a barrier that some threads skip") {
    ok(launch_kernel({1, 64}, nullptr, [skipping = GENERATE(1U, 32U)] __device__() {
      if (threadIdx.x >= skipping) __syncthreads();
    }));
    fails(cudaErrorLaunchFailure, "divergent barrier: `bar.sync 0`", "have exited");
  }
  SECTION("two barriers") {
    ok(launch_kernel({1, 64}, nullptr, [] __device__() {
      asm volatile("{ .reg .pred p; setp.lt.u32 p, %0, 32; @p bar.sync 0; @!p bar.sync 0; }" ::"r"(threadIdx.x));
    }));
    fails(cudaErrorLaunchFailure, "divergent barrier", "another one");
  }
  SECTION("a shuffle that some lanes skip") {
    ok(launch_kernel({1, 32}, nullptr, [data] __device__() {
      if (threadIdx.x < 16) data[threadIdx.x] = __shfl_xor_sync(~0U, 1, 1);
    }));
    fails(cudaErrorLaunchFailure, "divergent barrier: `shfl.sync.bfly", "16 have exited");
  }
  SECTION("a shuffle whose mask leaves its caller out") {
    ok(launch_kernel({1, 2}, nullptr, [data] __device__() { data[threadIdx.x] = __shfl_sync(1, 1, 0); }));
    fails(cudaErrorLaunchFailure, "divergent barrier: `shfl.sync.idx", "thread 1");
  }
}

TEST_CASE("uninitialised memory may be copied, and not used") {
  reset();
  int* fresh = device_array(4, nullptr);
  int* data = zeros(4);
  const auto is_refused = [](const char* use) { check_mentions(only_report(), "uninitialised", use); };
  SECTION("a copy stays uninitialised, through a kernel and through cudaMemcpy") {
    ok(launch_kernel({1, 1}, nullptr, assign{data, fresh}));
    ok(cudaMemcpyAsync(data + 1, data, sizeof(int), cudaMemcpyDefault, nullptr));
    CHECK(broken_rules().empty());
    ok(launch_kernel({1, 1}, nullptr, [data] __device__() { data[2] = data[1] + 1; }));
    is_refused("its value");
  }
  SECTION("a branch") {
    ok(launch_kernel({1, 1}, nullptr, [=] __device__() {
      if (*fresh > 0) *data = 1;
    }));
    is_refused("its condition");
  }
  SECTION("an address") {
    ok(launch_kernel({1, 1}, nullptr, [=] __device__() { data[*fresh & 3] = 1; }));
    is_refused("its address");
  }
  SECTION("an address under a mask") {
    ok(launch_kernel({1, 1}, nullptr, [=, mask = 3] __device__() { data[*fresh & mask] = 1; }));
    is_refused("its address");
  }
  SECTION("a doubling") {
    ok(launch_kernel({1, 1}, nullptr, [=] __device__() { *data = *fresh * 2; }));
    is_refused("its value");
  }
  SECTION("a sum that passes through shared memory") {
    ok(launch_kernel({1, 2}, nullptr, [=] __device__() {
      __shared__ int terms[2];
      if (threadIdx.x == 0) terms[0] = 1;
      __syncthreads();
      if (threadIdx.x == 1) terms[0] += terms[threadIdx.x];
      __syncthreads();
      if (threadIdx.x == 0) *data = terms[0];
    }));
    is_refused("its value");
  }
  SECTION("an atomic") {
    ok(launch_kernel({1, 1}, nullptr, [=] __device__() { atomicAdd(fresh, 1); }));
    is_refused("never written");
  }
  SECTION("shared memory, which no block inherits") {
    ok(launch_kernel({9, 1}, nullptr, [=] __device__() {
      __shared__ volatile int total;
      if (blockIdx.x != 4) total = 0;
      atomicAdd(data, total);
    }));
    is_refused("block 4");
  }
  SECTION("an asynchronous copy that was not waited for") {
    ok(launch_kernel({1, 1}, nullptr, [=] __device__() {
      __shared__ volatile int staged[2];
      const auto at = static_cast<unsigned>(__cvta_generic_to_shared(const_cast<int*>(staged)));
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(at), "l"(data));
      asm volatile("cp.async.ca.shared.global [%0+4], [%1+4], 4, 2; cp.async.commit_group;" ::"r"(at), "l"(data));
      asm volatile("cp.async.wait_group 1;");
      data[2] = staged[0] + 5;
      data[3] = staged[1] + 5;
    }));
    is_refused("+12]");
  }
  SECTION("a lane that took no part in a shuffle") {
    ok(launch_kernel({1, 2}, nullptr, [=] __device__() { data[threadIdx.x] = __shfl_sync(3, thread_rank(), 5); }));
    is_refused("its value");
  }
  SECTION("padding, and a value that is not selected") {
    ok(cudaMemsetAsync(fresh, 7, 1, nullptr));
    ok(launch_kernel({1, 1}, nullptr, [=] __device__() {
      data[0] = (fresh[0] & 0xFF) + 1;
      asm("{ .reg .pred p; setp.eq.s32 p, %2, 0; selp.b32 %0, 9, %1, p; }"
          : "=r"(data[1])
          : "r"(fresh[1] * 3), "r"(data[2]));
    }));
    CHECK(download(data, 2, nullptr) == std::vector{8, 9});
    CHECK(broken_rules().empty());
  }
}

__global__ void __launch_bounds__(128) bounded() {}

TEST_CASE("a launch keeps to CUDA's limits") {
  reset();
  CHECK(launch_kernel({{2, 3, 4}, 1024, 49152}, nullptr, idle{}) == cudaSuccess);
  CHECK(broken_rules().empty());
  for (const shape s : {shape{0, 32}, shape{1, 0}, shape{1, 1025}, shape{1, {32, 32, 2}}, shape{1, {1, 1, 65}},
                        shape{{1, 65536}, 1}, shape{{1, 1, 65536}, 1}, shape{1U << 31, 1}}) {
    CHECK(launch_kernel(s, nullptr, idle{}) == cudaErrorInvalidConfiguration);
    check_mentions(only_report(), "run_body<sim::test::idle>");
  }
  CHECK(launch_kernel({1, 32, 49153}, nullptr, idle{}) == cudaErrorInvalidValue);
  ok(cudaFuncSetAttribute(run_body<idle>, cudaFuncAttributeMaxDynamicSharedMemorySize, 100'000));
  CHECK(launch_kernel({1, 32, 100'000}, nullptr, idle{}) == cudaSuccess);
  CHECK(cudaFuncSetAttribute(run_body<idle>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20) != cudaSuccess);

  cudaGetLastError();
  overrun_shared<<<1, 8, 49152>>>(nullptr, 0);  // Its own arrays count too.
  CHECK(cudaGetLastError() == cudaErrorInvalidValue);
  bounded<<<1, 160>>>();
  CHECK(cudaGetLastError() == cudaErrorInvalidValue);
  CHECK(cudaLaunchCooperativeKernel(bounded, 1000, 128, nullptr) == cudaErrorCooperativeLaunchTooLarge);
  CHECK(broken_rules() == "invalid argument");
}

}  // namespace sim::test::kernels
