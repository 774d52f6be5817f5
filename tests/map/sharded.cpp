#include <type_traits>
#include <vector>

#include "on_device.hpp"

namespace test::sharded {

struct gram {
  template <class Extents>
  static auto result(Extents a) {
    return mx::result<int>(a.extent(0), a.extent(0));
  }

  MESHAX_HOST_DEVICE void operator()(mx::view<const int, 2> a, mx::view<int, 2> product) const {
    for (index_t i = 0; i < a.extent(0); ++i) {
      for (index_t j = 0; j < a.extent(0); ++j) {
        int sum = 0;
        for (index_t k = 0; k < a.extent(1); ++k) sum += a(i, k) * a(j, k);
        product(i, j) = sum;
      }
    }
  }
};

struct add {
  MESHAX_HOST_DEVICE int operator()(int a, int b) const { return a + b; }
};

struct weighted {
  template <class Row>
  MESHAX_HOST_DEVICE int operator()(Row row, mx::view<const int, 1> weights) const {
    int sum = 0;
    for (index_t j = 0; j < row.extent(0); ++j) sum += row(j) * weights(j);
    return sum;
  }
};

template <class Array, class Spec>
constexpr bool has_spec = std::is_same_v<typename std::remove_cvref_t<Array>::spec_type, Spec>;

SUITE_CASE("pmap spreads any batch over 8 devices, and the products stay sharded") {
  const auto mesh = line(8);
  for (const index_t count : {16, 0, 1, 7, 17}) {
    const index_t rows = count == 16 ? 100 : 5;
    const index_t columns = 2 * rows;
    const std::vector<int> values = random_ints(count * rows * columns, 7);
    const auto products = mx::pmap<x>(mesh, gram{})(mx::view<const int, 3>(values.data(), count, rows, columns));
    static_assert(has_spec<decltype(products), mx::spec<x, mx::none, mx::none>>);
    CHECK(std::array{products.extent(0), products.extent(1), products.extent(2)} == std::array{count, rows, rows});
    CHECK(products.local_shard(7).extent(0) == mx::block_interval(count, 8, 7).size());
    std::vector<int> expected(count * rows * rows);
    for (index_t i = 0; i < count; ++i) {
      gram{}(mx::view<const int, 2>(values.data() + i * rows * columns, rows, columns),
             mx::view<int, 2>(expected.data() + i * rows * rows, rows, rows));
    }
    CHECK((values_of(products) == expected));
  }
  CHECK(mesh.bytes_moved() == 0);
}

SUITE_CASE("pmap spreads over several axes, maps any dimension and replicates what is broadcast") {
  const auto mesh = grid(2, 3);
  const std::vector<int> values = iota<int>(14);
  const std::vector weights{1, 100};
  const auto map = mx::pmap<y, x, mx::in_axes<1, mx::broadcast>>(mesh, weighted{}, {.chunk_elements = 1});

  const mx::explanation plan = mx::explain(map, matrix(values, 2, 7), weights);
  CHECK(mesh.traffic_of(0).bytes_from_host == 0);
  CHECK(plan.devices == 6);
  CHECK(plan.elements_per_device == 2);
  CHECK(plan.chunks == 2);
  check_mentions(to_string(plan), "devices: 6", "bytes between devices: 0");

  const auto sums = map(matrix(values, 2, 7), weights);
  static_assert(has_spec<decltype(sums), mx::spec<mx::axes<y, x>>>);
  std::uint64_t placed = 0;
  for (int id = 0; id < 6; ++id) placed += mesh.traffic_of(id).bytes_from_host;
  CHECK(plan.bytes_from_host == placed);
  CHECK(values_of(sums) == std::vector{700, 801, 902, 1003, 1104, 1205, 1306});
}

SUITE_CASE("sharding passes through vmap, nested or ragged, and nothing moves") {
  const auto mesh = grid(2, 2);
  const std::vector<int> values = iota<int>(15);
  const auto tiles = mx::shard<mx::spec<x, y>>(mesh, matrix(values, 3, 5));
  const auto row = mx::shard<mx::spec<y>>(mesh, iota<int>(5, 100));
  const auto sums = mx::vmap<mx::in_axes<0, mx::broadcast>, mx::out_axes<1>>(mx::vmap(add{}))(tiles, row);
  static_assert(has_spec<decltype(sums), mx::spec<y, x>>);
  CHECK(values_of(sums) == std::vector{100, 105, 110, 102, 107, 112, 104, 109, 114, 106, 111, 116, 108, 113, 118});

  const auto lists = deal<x>(mesh, std::vector<std::vector<int>>{{}, {1, 2, 3}});
  const auto shifted = mx::vmap(add{}, {.size = 3})(lists, 10);
  static_assert(has_spec<decltype(shifted), mx::spec<mx::ragged<x>>>);
  CHECK(values_of(shifted) == std::vector{11, 12, 13});
  // explain describes this process's busiest device, and the first two have no elements.
  CHECK(mx::explain(mx::vmap(add{}), lists, 10).elements_per_device == (local_ids(mesh).back() >= 2 ? 3 : 0));
  if (mesh.local_size() == mesh.size()) CHECK(mesh.bytes_moved() == 0);  // Between processes, to_host moves bytes.
}

SUITE_CASE("pmap writes into a sharded array, and compares whole sizes") {
  const auto mesh = line(3);
  const auto a = mx::shard<mx::spec<x>>(mesh, iota<int>(7));
  auto out = mx::empty<int, mx::spec<x>>(mesh, {7});
  mx::pmap<x>(mesh, add{})(a, iota<int>(7), mx::into(out));
  CHECK(values_of(out) == std::vector{0, 2, 4, 6, 8, 10, 12});
  CHECK_ERROR(mx::pmap<x>(mesh, add{})(a, iota<int>(8), mx::into(out)), "argument 0 has 7", "argument 1 has 8");
  CHECK_ERROR(mx::pmap<x>(line(3), add{})(a, iota<int>(7), mx::into(out)), "another mesh");
}

SUITE_CASE("vmap of blocks varies along the union of their axes") {
  const auto mesh = grid(2, 2);
  const auto a = mx::shard<mx::spec<x>>(mesh, std::vector{1, 2});
  const auto b = mx::shard<mx::spec<y>>(mesh, std::vector{10, 20});
  const auto sums = mx::shard_map<mx::spec<mx::axes<x, y>>>([](auto& /*device*/, auto left, auto right) {
    const auto doubled = mx::vmap(add{})(left, left);
    static_assert(std::is_same_v<typename decltype(doubled)::varying_type, mx::axes<x>>);
    auto both = mx::vmap(add{})(doubled, right);
    static_assert(std::is_same_v<typename decltype(both)::varying_type, mx::axes<x, y>>);
    return both;
  })(a, b);
  CHECK(values_of(sums) == std::vector{12, 22, 14, 24});
}

}  // namespace test::sharded
