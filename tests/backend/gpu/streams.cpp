// The forms in which a caller gives a stream.

#include <concepts>
#include <optional>
#include <vector>

#include "backend/gpu/links.hpp"

namespace test::streams {

std::vector<mx::gpu::stream> stream_0_of_per_thread_file();

// As a table takes its own.
static_assert(std::convertible_to<cuda::stream_ref, std::optional<mx::gpu::stream>>);

struct negated {
  MESHAX_HOST_DEVICE int operator()(int value) const { return -value; }
};

SUITE_CASE("a stream converts to and from cuda::stream_ref in every spelling, and compares with it") {
  const own_stream own;
  const mx::gpu::stream ours = own.get();
  const cudaStream_t handle = ours;
  const cuda::stream_ref copied = ours;
  const cuda::stream_ref direct{ours};
  const mx::gpu::stream back = direct;
  CHECK((copied.get() == handle && direct.get() == handle && back.get() == handle));
  CHECK((ours == back && ours == handle && handle == ours && ours == direct && direct == ours));
  CHECK((ours != mx::gpu::stream() && ours != nullptr && ours != cuda::stream_ref(cudaStreamPerThread)));
  CHECK((mx::gpu::stream() == nullptr && mx::gpu::stream() == cudaStreamLegacy));
}

SUITE_CASE("maps and joins take a cuda::stream_ref") {
  const auto mesh = line(1);
  const own_stream own;
  const cuda::stream_ref stream = own.get();
  auto array = mx::shard<mx::spec<x>>(mesh, std::vector{1, 2, 3});
  const auto negate = [&] { mx::vmap(negated{})(array.local_shard(0), mx::into(array.local_shard(0)), stream); };
  mx::with_streams(mesh, std::vector{stream}, negate);
  CHECK(values_of(array) == std::vector{-1, -2, -3});
  mx::shard_map(mesh, [&](auto& device) { mx::with_stream(device, stream, negate); })();
  CHECK(values_of(array) == std::vector{1, 2, 3});
  const auto result = mx::vmap(negated{})(array.local_shard(0), stream);
  CHECK((result.stream() == stream));
  CHECK(mx::to_host(result).to_vector() == std::vector{-1, -2, -3});
}

SUITE_CASE("stream 0 means what it does in the file that gave it") {
  CHECK(mx::gpu::stream().get() == cudaStreamLegacy);
  const auto mesh = line(1);
  for (const mx::gpu::stream& zero : stream_0_of_per_thread_file()) {
    CHECK(zero.get() == cudaStreamPerThread);
    // Unlike the legacy stream it can be captured, and then takes the device's stream with it.
    cudaGraph_t graph = nullptr;
    REQUIRE(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal) == cudaSuccess);
    CHECK(mx::with_streams(mesh, std::vector{zero}, [&] { return mx::detail::capture_on(mesh.stream(0)).id; }) != 0);
    REQUIRE(cudaStreamEndCapture(cudaStreamPerThread, &graph) == cudaSuccess);
    REQUIRE(cudaGraphDestroy(graph) == cudaSuccess);
  }
}

}  // namespace test::streams
