// The caller's own streams, and captures that the caller begins on them.

#include <exception>
#include <latch>
#include <optional>
#include <thread>

#include "common.hpp"

#ifdef MESHAX_TEST_GPU

namespace test::interop::own_captures {

SUITE_CASE("vmap is captured on the caller's stream, with its temporaries") {
  const auto mesh = line(1);
  auto in = mx::shard<split>(mesh, ints{1, 2, 3});
  auto out = mx::zeros<int, split>(mesh, {3});
  mesh.synchronize();
  const own_stream own;
  const mx::view<int, 1> from = in.local_shard(0);
  const own_graph graph(own.get(), cudaStreamCaptureModeGlobal, [&] {
    const auto doubled = mx::vmap(twice{})(from, own.get());
    CHECK_ERROR(mx::to_host(doubled), "to_host cannot be captured");
    mx::vmap(twice{})(doubled, mx::into(out.local_shard(0)));
  });
  for (const int first : {1, 10}) {
    mx::shard(iota<int>(3, first), mx::into(in));
    graph.launch(own.get());
    CHECK(read_on(own.get(), first_of(out), 3) == ints{4 * first, 4 * first + 4, 4 * first + 8});
  }
}

SUITE_CASE("an array that is dropped during a capture lasts as long as the graph") {
  const auto mesh = line(1);
  auto values = mx::shard<split>(mesh, ints{1, 2, 3});
  const own_stream own;
  std::optional doubled = mx::vmap(twice{})(values.local_shard(0), own.get());
  {
    const own_graph graph(own.get(), cudaStreamCaptureModeGlobal, [&] {
      mx::vmap(twice{})(*doubled, mx::into(values.local_shard(0)));
      doubled.reset();
    });
    graph.launch(own.get());
    CHECK(read_on(own.get(), first_of(values), 3) == ints{4, 8, 12});
  }
  // The next call on the stream frees it.
  mx::with_streams(mesh, std::vector{own.get()}, [] {});
}

SUITE_CASE("the default stream is refused before it breaks a blocking stream's capture") {
  const auto mesh = line(1);
  auto values = mx::shard<split>(mesh, ints{1, 2, 3});
  const mx::view<int, 1> all = values.local_shard(0);
  cudaStream_t blocking = cudaStreamPerThread;
  const own_graph graph(blocking, cudaStreamCaptureModeGlobal, [&] {
    CHECK_ERROR(mx::vmap(twice{})(all, mx::into(all), cudaStreamLegacy), "give the captured stream");
    mx::vmap(twice{})(all, mx::into(all), blocking);
  });
  graph.launch(blocking);
  CHECK(read_on(blocking, all.data_handle(), 3) == ints{2, 4, 6});
}

SUITE_CASE("each body captures its collectives on a stream of its own") {
  const auto mesh = line(2);
  const auto in = mx::shard<split>(mesh, ints{1, 2, 3, 4});
  auto out = mx::shard<split>(mesh, ints{0, 0, 0, 0});
  std::latch instantiated(2);
  const auto capture_and_launch = mx::shard_map([&](auto& device, auto block, auto result) {
    const own_stream own;
    const cudaStream_t stream = own.get();
    std::exception_ptr failure;
    const own_graph graph(stream, cudaStreamCaptureModeThreadLocal, [&] {
      try {
        // [own]
        mx::with_stream(device, stream, [&] { mx::psum<x>(device, mx::vmap(twice{})(block), mx::into(result)); });
        // [own]
      } catch (...) {
        failure = std::current_exception();
      }
    });
    // Instantiating may wait for the GPU, so no NCCL kernel may be waiting there yet.
    instantiated.arrive_and_wait();
    if (failure) std::rethrow_exception(failure);
    mx::with_stream(device, stream, [&] { graph.launch(stream); });
    device.synchronize();
  });
  if (!over_nccl()) {
    CHECK_ERROR(capture_and_launch(in, mx::into(out)), "must be in the same capture", "meshax::graph");
  } else {
    capture_and_launch(in, mx::into(out));
    CHECK(values_of(out) == ints{8, 12, 8, 12});
  }
}

SUITE_CASE("a map of device_arrays goes on in their stream") {
  const auto mesh = line(1);
  auto values = mx::shard<split>(mesh, ints{1, 2, 3});
  const own_stream own;
  const own_stream other;
  const auto first = mx::vmap(twice{})(values.local_shard(0), own.get());
  const auto second = mx::vmap(twice{})(first);
  CHECK(second.stream().get() == own.get().get());
  CHECK(mx::to_host(second).to_vector() == ints{4, 8, 12});
  auto apart = mx::vmap(twice{})(values.local_shard(0), other.get());
  CHECK_ERROR(mx::vmap(twice{})(first, mx::into(apart)), "computed on different streams");
  CHECK(mx::to_host(apart).to_vector() == ints{2, 4, 6});
  if (mx::gpu::count() < 2) return;
  const mx::detail::current_gpu elsewhere(1);
  CHECK_ERROR(mx::vmap(twice{})(first), "lies on GPU 0 and GPU 1 is current");
}

SUITE_CASE("work on cudaStreamPerThread is waited for by other threads") {
  const auto mesh = line(1);
  auto values = mx::shard<split>(mesh, ints{1, 2, 3});
  auto doubled = mx::vmap(twice{})(values.local_shard(0), cudaStreamPerThread);
  ints seen;
  std::thread([&seen, moved = std::move(doubled)] { seen = mx::to_host(moved).to_vector(); }).join();
  CHECK(seen == ints{2, 4, 6});

  auto out = mx::zeros<int, split>(mesh, {3});
  mx::with_streams(mesh, std::vector<platform::stream>{cudaStreamPerThread}, [&] {
    mx::vmap(twice{})(values.local_shard(0), mx::into(out.local_shard(0)), cudaStreamPerThread);
    std::thread([dropped = std::move(values)] {}).join();
  });
  CHECK(values_of(out) == ints{2, 4, 6});
}

}  // namespace test::interop::own_captures

#endif
