#include <set>

#include "fixture.hpp"

using namespace sim::test;

TEST_CASE("work runs late, and polling finishes it") {
  sim::reset();
  int* flag = nullptr;
  ok(cudaMallocHost(&flag, sizeof(int)));
  cudaStream_t stream = new_stream();
  ok(cudaMemsetAsync(flag, 0, sizeof(int), stream));
  cudaEvent_t event = recorded(stream);
  CHECK(*flag == -1);
  while (cudaEventQuery(event) == cudaErrorNotReady) continue;
  CHECK(*flag == 0);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("the seed decides the order of unordered streams, and an event fixes it") {
  const bool waits = GENERATE(false, true);
  const auto outcome = [waits](std::uint64_t seed) {
    sim::reset({.seed = seed});
    cudaStream_t producer = new_stream();
    cudaStream_t consumer = new_stream();
    int* data = upload<int>({7, 0, 0}, producer);
    ok(launch_kernel({1, 32}, producer, assign{data, data}));  // loads the kernel
    ok(cudaDeviceSynchronize());
    ok(launch_kernel({1, 32}, producer, assign{data + 1, data}));
    if (waits) ok(cudaStreamWaitEvent(consumer, recorded(producer)));
    ok(launch_kernel({1, 32}, consumer, assign{data + 2, data + 1}));
    ok(cudaDeviceSynchronize());
    return download(data, 3, consumer)[2];
  };
  std::set<int> seen;
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    seen.insert(outcome(seed));
    CHECK(outcome(seed) == outcome(seed));
  }
  CHECK(seen == (waits ? std::set{7} : std::set{0, 7}));
}

TEST_CASE("a dropped wait is a race under every schedule, and redundant waits are not counted") {
  sim::reset({.seed = GENERATE(0U, 1U, 2U, 3U, 4U, 5U)});
  const bool drop = GENERATE(false, true);
  cudaStream_t copier = new_stream();
  cudaStream_t computer = new_stream();
  int* data = device_array(2, copier);
  int* result = device_array(1, computer);
  ok(cudaDeviceSynchronize());
  int effective_waits = 0;
  sim::drop_waits([&](const sim::event_wait& wait) {
    effective_waits += wait.adds_order ? 1 : 0;
    return drop;
  });
  ok(cudaStreamWaitEvent(computer, recorded(copier)));  // the host has seen this finish
  ok(cudaMemsetAsync(data, 0, sizeof(int), copier));
  ok(cudaStreamWaitEvent(copier, recorded(copier)));
  CHECK(effective_waits == 0);

  ok(launch_kernel({1, 32}, computer, assign{result, data + 1}));
  CHECK(broken_rules().empty());  // another part of the same allocation
  ok(cudaStreamWaitEvent(computer, recorded(copier)));
  ok(launch_kernel({1, 32}, computer, assign{result, data}));
  CHECK(effective_waits == 1);
  CHECK(broken_rules() == (drop ? "race" : ""));
}

TEST_CASE("the null stream is ordered against blocking streams only") {
  sim::reset();
  const bool blocking = GENERATE(false, true);
  int* data = nullptr;
  ok(cudaMalloc(&data, sizeof(int)));
  ok(cudaMemsetAsync(data, 0, sizeof(int), nullptr));
  ok(cudaMemsetAsync(data, 1, sizeof(int), new_stream(blocking ? cudaStreamDefault : cudaStreamNonBlocking)));
  ok(cudaMemsetAsync(data, 2, sizeof(int), nullptr));
  CHECK(broken_rules() == (blocking ? "" : "race"));
}

TEST_CASE("streams and events belong to a device, and die with their handles") {
  sim::reset({.gpus = 2});
  cudaStream_t first = new_stream();
  cudaEvent_t event = recorded(first);
  ok(cudaSetDevice(1));
  cudaStream_t second = new_stream();
  CHECK(cudaStreamWaitEvent(second, event) == cudaSuccess);
  CHECK(launch_kernel({1, 32}, first, idle{}) == cudaErrorInvalidResourceHandle);
  CHECK(cudaEventRecord(event, second) == cudaErrorInvalidResourceHandle);
  CHECK(broken_rules() == "wrong device");
  CHECK(cudaSetDevice(2) == cudaErrorInvalidDevice);
  ok(cudaStreamDestroy(first));
  CHECK(cudaStreamQuery(first) == cudaErrorInvalidResourceHandle);
  CHECK(broken_rules() == "invalid handle");
}

TEST_CASE("a thread inherits its process, and cannot use another's handles") {
  sim::reset();
  cudaStream_t foreign = new_stream();
  cudaError_t own_result = cudaErrorUnknown;
  cudaError_t foreign_result = cudaSuccess;
  std::thread([&] {
    sim::become_process(1);
    cudaStream_t own = new_stream();
    std::thread([&] {
      own_result = cudaStreamQuery(own);
      foreign_result = cudaStreamQuery(foreign);
    }).join();
  }).join();
  CHECK(own_result == cudaSuccess);
  CHECK(foreign_result == cudaErrorInvalidResourceHandle);
}

TEST_CASE("any call can be made to fail, and a failed release still releases") {
  sim::reset();
  cudaStream_t stream = new_stream();
  sim::fail_call(2);
  int* data = device_array(1, stream);
  CHECK(sim::failed_call().empty());
  CHECK(launch_kernel({1, 32}, stream, assign{data, data}) == cudaErrorUnknown);
  CHECK(sim::failed_call() == "cudaLaunchKernelEx");
  CHECK(cudaGetLastError() == cudaErrorUnknown);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(sim::live() == sim::resources{.allocations = 1, .streams = 1});

  sim::fail_call(1, "cudaStreamDestroy");
  CHECK(cudaFreeAsync(data, stream) == cudaSuccess);
  CHECK(cudaStreamDestroy(stream) == cudaErrorUnknown);
  CHECK(sim::live() == sim::resources{});
  CHECK(sim::calls() == 5);
  CHECK(sim::calls("cudaMallocAsync") == 1);
}
