#include <tuple>
#include <type_traits>
#include <vector>

#include "support/machine.hpp"

namespace test::shard_map {

struct add_scaled {
  const int* a;
  const int* b;
  int scale;
  int* out;
  MESHAX_DEVICE void operator()(mx::index_t i) const { out[i] = a[i] + scale * b[i]; }
};

SUITE_CASE("a body takes several inputs and gives several outputs") {
  const auto mesh = line(3);
  const auto a = mx::shard<mx::spec<x>>(mesh, iota<int>(7));
  const auto b = mx::shard<mx::spec<x>>(mesh, iota<int>(7, 10));
  const auto [sum, ids] = mx::shard_map<mx::spec<x>, mx::spec<x>>([](auto& device, auto left, auto right, int scale) {
    auto out = mx::empty_like(left, right);
    launch(device.stream(), out.size(), add_scaled{left.data(), right.data(), scale, out.data()});
    return std::tuple{out, mx::to_device(device, std::vector{device.id()})};
  })(a, b, 2);
  CHECK(mesh.bytes_moved() == 0);
  CHECK(values_of(sum) == std::vector{20, 23, 26, 29, 32, 35, 38});
  CHECK(values_of(ids) == std::vector{0, 1, 2});
}

SUITE_CASE("a body writes into the caller's array, and may name its parameter types") {
  const auto mesh = line(2);
  const auto a = mx::shard<mx::spec<x>>(mesh, iota<int>(5));
  auto out = mx::empty<int, mx::spec<x>>(mesh, {5});
  const int* before = out.local_shard(local_ids(mesh).back()).data_handle();
  mx::shard_map([](mx::device<line_mesh>& device, mx::block_of<const int, mx::spec<x>, line_mesh> in,
                   mx::block_of<int, mx::spec<x>, line_mesh> result) {
    launch(device.stream(), in.size(), add_scaled{in.data(), in.data(), 1, result.data()});
  })(a, mx::into(out));
  CHECK(values_of(out) == std::vector{0, 2, 4, 6, 8});
  CHECK(out.local_shard(local_ids(mesh).back()).data_handle() == before);
}

SUITE_CASE("blocks carry the axes along which they may vary") {
  const auto mesh = grid(2, 2);
  const auto by_x = mx::shard<mx::spec<x>>(mesh, iota<int>(4));
  const auto by_y = mx::shard<mx::spec<y>>(mesh, iota<int>(4));
  const auto everywhere = mx::shard<mx::spec<mx::none>>(mesh, iota<int>(2, 7));
  const auto tiled = mx::shard_map<mx::spec<mx::axes<x, y>>>([](auto& device, auto a, auto b, auto c) {
    static_assert(std::is_same_v<typename decltype(a)::varying_type, mx::axes<x>>);
    static_assert(std::is_same_v<typename decltype(c)::varying_type, mx::axes<>>);
    auto joint = mx::empty_like(b, a, c);
    static_assert(std::is_same_v<typename decltype(joint)::varying_type, mx::axes<x, y>>);
    static_assert(std::is_same_v<typename decltype(mx::empty<int>(device, 1))::varying_type, mx::axes<x, y>>);
    static_assert(std::is_const_v<typename decltype(a)::element_type>);
    mx::copy(c, mx::into(joint));
    return joint;
  })(by_x, by_y, everywhere);
  CHECK(values_of(tiled) == std::vector{7, 8, 7, 8, 7, 8, 7, 8});
}

SUITE_CASE("an output never aliases an input") {
  const auto mesh = line(2);
  auto a = mx::shard<mx::spec<x>>(mesh, iota<int>(4));
  const auto same = mx::shard_map<mx::spec<x>>([](auto& /*device*/, auto block) { return block; })(a);
  mx::shard(iota<int>(4, 50), mx::into(a));
  CHECK(values_of(same) == iota<int>(4));
}

SUITE_CASE("devices know their place along each axis") {
  const auto places = mx::shard_map<mx::spec<mx::axes<x, y>>>(grid(2, 3), [](auto& device) {
    return mx::to_device(
        device, std::vector{mx::axis_index<y>(device), mx::axis_index<y, x>(device), mx::axis_size<y>(device)});
  })();
  CHECK(values_of(places) == std::vector{0, 0, 3, 1, 2, 3, 2, 4, 3, 0, 1, 3, 1, 3, 3, 2, 5, 3});
}

SUITE_CASE("output blocks of irregular lengths need ragged") {
  const auto mesh = line(3);
  const auto growing = [](auto& device) { return mx::zeros<int>(device, device.id()); };
  CHECK_ERROR(mx::shard_map<mx::spec<x>>(mesh, growing)().size(), "device 0", "(0)", "ragged");
  CHECK(values_of(mx::shard_map<mx::spec<mx::ragged<x>>>(mesh, growing)()) == std::vector{0, 0, 0});
  const auto widening = [](auto& device) { return mx::zeros<int>(device, 1, device.id() + 1); };
  CHECK_ERROR((mx::shard_map<mx::spec<x, mx::none>>(mesh, widening)().size()), "device 1", "(1, 2)", "must agree");
}

SUITE_CASE("checked mode finds replicas that a caller's kernel made different") {
  const auto mesh = line(3, {.checked = true});
  const auto a = mx::shard<mx::spec<mx::none>>(mesh, iota<int>(4));
  const auto scaled = mx::shard_map<mx::spec<mx::none>>([](auto& device, auto in, int by_device) {
    auto out = mx::empty_like(in);
    launch(device.stream(), in.size(), add_scaled{in.data(), in.data(), device.id() == 2 ? by_device : 0, out.data()});
    return out;
  });
  CHECK(values_of(scaled(a, 0)) == iota<int>(4));
  CHECK_ERROR(scaled(a, 1), "not replicated", "devices 0 and 2");
}

SUITE_CASE("blocks are sliced, reshaped, borrowed and copied") {
  const auto mesh = line(2);
  const auto a = mx::shard<mx::spec<x>>(mesh, iota<int>(12));
  const auto last_rows = mx::shard_map<mx::spec<x, mx::none>>([](auto& device, auto in) {
    auto out = mx::empty<int>(device, 2, 2);
    mx::copy(in.reshaped(3, 2).rows(1, 3), mx::into(mx::borrow(device, out.view())));
    return out;
  })(a);
  CHECK(values_of(last_rows) == std::vector{2, 3, 4, 5, 8, 9, 10, 11});
  const auto cleared = mx::shard_map<mx::spec<x>>([](auto& device, auto in) {
    static_assert(mx::is_gpu<decltype(device)> != platform::on_host);
    auto mine = mx::copy(in);
    mx::copy(mx::zeros_like(in).rows(0, 4), mx::into(mine.rows(1, 5)));
    return mine;
  })(a);
  CHECK(values_of(cleared) == std::vector{0, 0, 0, 0, 0, 5, 6, 0, 0, 0, 0, 11});
  CHECK(values_of(a) == iota<int>(12));
  CHECK_ERROR(mx::shard_map([](auto& /*device*/, auto in) { in.extent(1); })(a), "no dimension 1", "rank 1");
  CHECK_ERROR(mx::shard_map([](auto& /*device*/, auto in) { in.rows(2, 7); })(a), "rows 2 to 7", "(6)");
  CHECK_ERROR(mx::shard_map([](auto& /*device*/, auto in) { in.reshaped(4, 2); })(a), "(6)", "(4, 2)");
}

}  // namespace test::shard_map
