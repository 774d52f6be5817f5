// meshax::graph.

#include <functional>
#include <optional>

#include <meshax/embedding.hpp>

#include "common.hpp"

namespace test::interop::graphs {

/// Every kind of transfer: native, by sends and receives, in a subgroup, asynchronous, strided, and with idle devices.
struct many_collectives {
  void operator()(mx::device<line_mesh>& device, mx::block_of<const int, split, line_mesh> in,
                  mx::block_of<int, split, line_mesh> out) const {
    auto doubled = mx::vmap(twice{})(in);
    auto shifted = mx::ppermute<x>(device, doubled, mx::shift{.by = 1, .wrap = false}, mx::async);
    const auto total = mx::psum<x>(device, in);
    const auto paired = mx::psum<x>(device, shifted.wait(), mx::index_groups{{{0, 1}, {2, 3}}});
    const auto columns = mx::all_gather<x>(device, paired, mx::along{1});
    const auto dealt = mx::psum_scatter<x>(device, columns);
    const auto swapped = mx::all_to_all<x>(device, mx::pscan<x>(device, dealt), 0, 0);
    mx::vmap(add{})(swapped, mx::pbroadcast<x>(device, total, 2), mx::into(out));
  }

  struct add {
    MESHAX_HOST_DEVICE int operator()(int a, int b) const { return a + b; }
  };
};

SUITE_CASE("a graph gives what its calls give, on changed inputs and among other calls") {
  const auto mesh = line(4);
  auto in = mx::zeros<int, split>(mesh, {16});
  auto out = mx::shard<split>(mesh, ints(16, -1));
  auto expected = mx::zeros<int, split>(mesh, {16});
  const auto step = mx::shard_map(many_collectives{});
  // NCCL connects peers at their first transfer, and has no communicator for the pairs before that.
  if (GENERATE(false, true)) step(in, mx::into(expected));
  const std::uint64_t before = mesh.bytes_moved();

  // [graph]
  const mx::graph replay(mesh, [&] { step(in, mx::into(out)); });
  // [graph]
  CHECK(values_of(out) == ints(16, -1));
  CHECK(mesh.bytes_moved() == before);
  for (const int first : {1, 100, -7}) {
    const ints batch = iota<int>(16, first);
    // [graph]
    mx::shard(batch, mx::into(in));
    replay.launch();
    // [graph]
    replay.launch();
    step(in, mx::into(expected));
    CHECK(values_of(out) == values_of(expected));
  }
}

SUITE_CASE("a graph turns slices, and uneven blocks whose extent it is told") {
  const auto mesh = line(2);
  const auto turn = [&](int rows, auto... options) {
    const ints values = iota<int>(mx::index_t{rows} * 3);
    const auto in = mx::shard<mx::spec<x, mx::none>>(mesh, matrix(values, rows, 3));
    auto out = mx::zeros<int, mx::spec<mx::none, x>>(mesh, {rows, 3});
    const auto step = mx::shard_map([=](auto& device, auto from, auto to) {
      mx::all_to_all<x>(device, from.transposed(), 0, 1, mx::tiled, mx::into(to.transposed()), options...);
    });
    mx::graph(mesh, [&] { step(in, mx::into(out)); }).launch();
    return values_of(out) == values;
  };
  CHECK(turn(4));
  CHECK(turn(5, mx::concat_extent{5}));
  if (!platform::on_host) CHECK_ERROR(turn(5), "all_to_all", "concat_extent");
}

SUITE_CASE("a graph counts its bytes at each launch, and may outlive its mesh") {
  std::optional<line_mesh> mesh = line(2);
  const auto in = mx::shard<split>(*mesh, ints{1, 2, 3, 4});
  auto out = mx::zeros<int, split>(*mesh, {4});
  const auto rotate =
      mx::shard_map<split>([](auto& device, auto b) { return mx::ppermute<x>(device, b, mx::shift{1}); });
  std::optional<mx::graph> replay(std::in_place, *mesh, [&] { out = rotate(mx::vmap(twice{})(in)); });
  mesh.reset();
  {
    const mx::trace traced(in.mesh());
    for (int i = 0; i < 3; ++i) replay->launch();
  }
  replay.reset();
  CHECK(in.mesh().bytes_moved() == 3 * (4 * sizeof(int)));
  CHECK(values_of(out) == ints{6, 8, 2, 4});
}

#ifdef MESHAX_TEST_GPU

SUITE_CASE("what cannot be captured is named, and the devices go on working") {
  const auto mesh = line(2);
  const auto in = mx::shard<split>(mesh, ints{1, 2, 3, 4});
  auto out = mx::zeros<int, split>(mesh, {4});
  const mx::graph doubling(mesh, [&] { mx::vmap(twice{})(in, mx::into(out)); });

  using device_type = mx::device<line_mesh>;
  using block_type = mx::block_of<const int, split, line_mesh>;
  const auto refused = [&](const char* name, const std::function<void()>& calls) {
    CHECK_ERROR(mx::graph(mesh, calls), name, "cannot be captured in a CUDA graph");
  };
  // A transfer is in flight when the error comes.
  const auto refused_in_body = [&](const char* name, const std::function<void(device_type&, block_type)>& body) {
    refused(name, [&] {
      mx::shard_map([&](device_type& device, block_type block) {
        auto sum = mx::psum<x>(device, block, mx::async);
        body(device, block);
        sum.wait();
      })(in);
    });
  };
  refused("to_host", [&] { values_of(in); });
  refused("shard", [&] { mx::shard(ints(4), mx::into(out)); });
  refused("synchronize", [&] { mesh.synchronize(); });
  refused("another graph", [&] { const mx::graph inner(mesh, [] {}); });
  refused("launch", [&] { doubling.launch(); });
  refused_in_body("all_gather_v", [](device_type& device, block_type block) { mx::all_gather_v<x>(device, block); });
  refused_in_body("ring_all_to_all_v",
                  [](device_type& device, block_type block) { mx::ring_all_to_all_v<x>(device, block, {1, 1}); });
  auto tables = mx::per_device(mesh, [](auto& device) { return mx::make_embedding_table<int, float>(device, 1); });
  auto rings = mx::per_device(mesh, [](auto& device) { return mx::make_ring<int, float, x>(device, 1); });
  refused_in_body("route_ids", [&](device_type& device, block_type block) { mx::route_ids(rings[device], block); });
  refused_in_body("a ring", [&](device_type& device, block_type block) {
    mx::ring_lookup(rings[device], block, tables[device].finder());
  });
  refused_in_body("embedding_table", [&](device_type& device, block_type block) {
    tables[device].find(block, mx::into(mx::empty<float>(device, 2, 1)));
  });
  refused_in_body("default stream", [](device_type& device, block_type) { mx::with_stream(device, nullptr, [] {}); });
  const own_stream outside;
  const mx::view<int, 1> plain = out.local_shard(0);
  refused("stream outside", [&] { mx::vmap(twice{})(plain, mx::into(plain), cudaStream_t{}); });
  refused("stream outside", [&] { mx::vmap(twice{})(plain, mx::into(plain), outside.get()); });
  refused_in_body("stream outside", [&](device_type& device, block_type) {
    if (device.id() == 1) mx::vmap(twice{})(plain, mx::into(plain), cudaStream_t{});
  });
  auto elsewhere = mx::zeros<int, split>(line(1), {2});
  refused("other devices", [&] { mx::vmap(twice{})(elsewhere, mx::into(elsewhere)); });
  CHECK_ERROR(mx::graph(line(2, {.checked = true}), [] {}), "checked mode", "cannot be captured");

  doubling.launch();
  CHECK(values_of(mx::shard_map<split>([](auto& device, auto block) { return mx::psum<x>(device, block); })(out)) ==
        ints{8, 12, 8, 12});
}

#endif

}  // namespace test::interop::graphs
