#include <vector>

#include "on_device.hpp"

namespace test::indices {

struct affine {
  template <class A, class B>
  MESHAX_HOST_DEVICE auto operator()(A a, B b) const {
    return mx::cast<int>(a * 100 + b);
  }
};

struct square {
  MESHAX_HOST_DEVICE index_t operator()(index_t i) const { return i * i; }
};

SUITE_CASE("iota gives each element its index, in lanes, in chunks and in nested maps") {
  const one_device device;
  constexpr int count = 203;
  auto given = device.put(iota<int>(count));
  auto result = device.blank(count);
  mx::vmap(mx::lanewise(affine{}), {.chunk_elements = 150})(mx::iota({-3, count - 3}), device.data(given),
                                                            mx::into(device.data(result)), device.stream());
  std::vector<int> expected(count);
  for (int i = 0; i < count; ++i) expected[i] = (i - 3) * 100 + i;
  CHECK(values_of(result) == expected);

  auto table = device.blank(6);
  const auto inner = mx::vmap<mx::in_axes<mx::broadcast, 0>>(affine{});
  mx::vmap<mx::in_axes<0, mx::broadcast>>(inner)(mx::iota(2), mx::iota(3),
                                                 mx::into(mx::view<int, 2>(device.data(table), 2, 3)), device.stream());
  CHECK(values_of(table) == std::vector{0, 1, 2, 100, 101, 102});

  CHECK_ERROR(mx::vmap(affine{})(mx::iota(2), iota<int>(3)), "argument 0 has 2", "argument 1 has 3", "broadcast");
  CHECK_ERROR(mx::vmap(square{})(mx::iota({4, 2})), "iota", "4", "2");
}

SUITE_CASE("a batched function gets the interval of its chunk") {
  std::vector<mx::interval> seen;
  const auto batched = [&](mx::interval chunk, auto /*out*/, auto /*stream*/) { seen.push_back(chunk); };
  std::vector<int> out(5);
  mx::vmap(mx::on_stream([](auto...) {}, batched), {.chunk_elements = 3})(mx::iota({1, 6}), mx::into(out));
  CHECK(seen == std::vector<mx::interval>{{1, 4}, {4, 6}});
}

SUITE_CASE("on a mesh, iota counts over all devices") {
  const auto mesh = line(4);
  const auto values = mx::shard<mx::spec<x>>(mesh, iota<int>(5, 1));
  CHECK(values_of(mx::vmap(affine{})(mx::iota({2, 7}), values)) == std::vector{201, 302, 403, 504, 605});
  const std::vector<index_t> held{2, 2, 1, 0};
  CHECK(mx::explain(mx::vmap(affine{}), mx::iota(5), values).elements_per_device == held[mesh.first_local()]);
  CHECK_ERROR(mx::vmap(affine{})(mx::iota(6), values), "has 6", "has 5");

  const auto squares = mx::pmap<x>(mesh, square{});
  CHECK(values_of(squares(mx::iota({1, 7}))) == std::vector<index_t>{1, 4, 9, 16, 25, 36});
  CHECK(mx::explain(squares, mx::iota(6)).bytes_from_host == 0);
  CHECK(values_of(mx::pmap<x>(mesh, affine{})(mx::iota(5), values)) == std::vector{1, 102, 203, 304, 405});
}

}  // namespace test::indices
