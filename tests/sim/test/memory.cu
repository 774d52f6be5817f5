#include "fixture.hpp"

using namespace sim::test;

TEST_CASE("fresh memory is poisoned, even when reused") {
  sim::reset();
  cudaStream_t stream = new_stream();
  int poisoned = 0;
  for (int i = 0; i < 600; ++i) {
    int* data = device_array(3, stream);
    poisoned += download(data, 3, stream) == std::vector{-1, -1, -1} ? 1 : 0;
    ok(cudaMemsetAsync(data, 0, 3 * sizeof(int), stream));
    ok(cudaFreeAsync(data, stream));
  }
  CHECK(poisoned == 600);
  CHECK(sim::device_to_host_copies() == 600);
  CHECK(broken_rules().empty());
}

TEST_CASE("the host may not touch device memory") {
  sim::reset();
  cudaStream_t stream = new_stream();
  int* data = upload<int>({1}, stream);
  ok(launch_kernel({1, 32}, stream, assign{data, data}));
  CHECK(broken_rules().empty());
  *static_cast<volatile int*>(data) = 2;
  CHECK(broken_rules() == "host access");
}

TEST_CASE("another GPU needs access to the pool") {
  sim::reset({.gpus = 2});
  const bool granted = GENERATE(false, true);
  cudaMemPoolProps props{};
  props.allocType = cudaMemAllocationTypePinned;
  props.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool = nullptr;
  ok(cudaMemPoolCreate(&pool, &props));
  const cudaMemAccessDesc peer{{cudaMemLocationTypeDevice, 1}, cudaMemAccessFlagsProtReadWrite};
  if (granted) ok(cudaMemPoolSetAccess(pool, &peer, 1));
  int* remote = nullptr;
  ok(cudaMallocFromPoolAsync(&remote, sizeof(int), pool, new_stream()));
  ok(cudaDeviceSynchronize());

  ok(cudaSetDevice(1));
  cudaStream_t stream = new_stream();
  int* local = device_array(1, stream);
  CHECK((cudaMemcpyAsync(local, remote, sizeof(int), cudaMemcpyDefault, stream) == cudaSuccess) == granted);
  sim::clear_violations();
  ok(launch_kernel({1, 32}, stream, assign{local, remote}));
  CHECK(cudaStreamSynchronize(stream) == (granted ? cudaSuccess : cudaErrorIllegalAddress));
  CHECK(broken_rules() == (granted ? "" : "wrong device"));
}

TEST_CASE("memory may not be used after its free, or freed under pending work") {
  sim::reset({.seed = GENERATE(0U, 1U, 2U, 3U)});
  cudaStream_t stream = new_stream();
  int* data = upload<int>({1}, stream);
  ok(cudaStreamSynchronize(stream));

  SECTION("a kernel after the free") {
    ok(cudaFreeAsync(data, stream));
    ok(launch_kernel({1, 32}, stream, assign{data, data}));
    CHECK(broken_rules() == "use after free");
  }
  SECTION("a second free") {
    ok(cudaFreeAsync(data, stream));
    CHECK(cudaFreeAsync(data, stream) == cudaErrorInvalidValue);
    CHECK(broken_rules() == "use after free");
  }
  SECTION("a free on another stream") {
    ok(launch_kernel({1, 32}, stream, assign{data, data}));
    ok(cudaFreeAsync(data, new_stream()));
    const std::string rule = broken_rules();
    CHECK((rule == "race" || rule == "use after free"));
  }
  SECTION("cudaFree, which does not wait for memory from a pool") {
    ok(cudaMemsetAsync(data, 0, sizeof(int), stream));
    ok(cudaFree(data));
    CHECK(broken_rules() == "use after free");
  }
}

TEST_CASE("an overrun is caught, near or far") {
  sim::reset();
  cudaStream_t stream = new_stream();
  int* data = upload<int>({1, 2, 3}, stream);
  CHECK(cudaMemsetAsync(data + 1, 0, 3 * sizeof(int), stream) == cudaErrorInvalidValue);
  CHECK(broken_rules() == "out of bounds");
  ok(launch_kernel({1, 32}, stream, assign{data + GENERATE(-1, 3, 64, 1000), data}));
  CHECK(broken_rules() == "out of bounds");
}

TEST_CASE("memory from cudaMalloc needs peer access, and goes with its GPU's reset") {
  sim::reset({.gpus = 2});
  const bool enabled = GENERATE(false, true);
  int* remote = nullptr;
  ok(cudaMalloc(&remote, sizeof(int)));
  ok(cudaSetDevice(1));
  if (enabled) ok(cudaDeviceEnablePeerAccess(0, 0));
  ok(launch_kernel({1, 1}, nullptr, assign{remote, remote}));
  CHECK(broken_rules() == (enabled ? "" : "wrong device"));
  ok(cudaDeviceReset());
  CHECK(sim::live().allocations == 1);
  ok(cudaSetDevice(0));
  ok(cudaDeviceReset());
  CHECK(sim::live().allocations == 0);
  CHECK(cudaMemset(remote, 0, sizeof(int)) == cudaErrorInvalidValue);
  CHECK(broken_rules() == "use after free");
}

TEST_CASE("rows are copied between pitches") {
  sim::reset();
  const std::vector<int> from{1, 2, 3, 4, 5, 6};
  std::vector<int> to(4);
  int* data = nullptr;
  std::size_t pitch = 0;
  ok(cudaMallocPitch(&data, &pitch, 2 * sizeof(int), 2));
  ok(cudaMemcpy2DAsync(data, pitch, from.data(), 3 * sizeof(int), 2 * sizeof(int), 2, cudaMemcpyHostToDevice));
  ok(cudaMemcpy2D(to.data(), 2 * sizeof(int), data, pitch, 2 * sizeof(int), 2, cudaMemcpyDeviceToHost));
  CHECK(to == std::vector{1, 2, 4, 5});
}

TEST_CASE("a pageable source is read at the call, and a pinned one later") {
  sim::reset();
  cudaStream_t stream = new_stream();
  int pageable = 1;
  int* pinned = nullptr;
  ok(cudaMallocHost(&pinned, sizeof(int)));
  *pinned = 1;
  int* data = device_array(2, stream);
  ok(cudaMemcpyAsync(data, &pageable, sizeof(int), cudaMemcpyDefault, stream));
  ok(cudaMemcpyAsync(data + 1, pinned, sizeof(int), cudaMemcpyDefault, stream));
  pageable = *pinned = 2;
  CHECK(download(data, 2, stream) == std::vector{1, 2});
  CHECK(cudaMemcpy(data, &pageable, sizeof(int), cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);

  const auto type_of = [](const void* address) {
    cudaPointerAttributes attributes{};
    ok(cudaPointerGetAttributes(&attributes, address));
    return attributes.type;
  };
  CHECK(type_of(&pageable) == cudaMemoryTypeUnregistered);
  CHECK(type_of(pinned) == cudaMemoryTypeHost);
  CHECK(type_of(data + 1) == cudaMemoryTypeDevice);
}
