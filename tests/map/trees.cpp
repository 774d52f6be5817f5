#include "support/trees.hpp"

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <cuda/std/tuple>

namespace test::map_trees {

namespace cs = cuda::std;
using mx::index_t;
using row = mx::view<const int, 1>;

template <class T>
struct point {
  BOOST_HANA_DEFINE_STRUCT(point, (T, u), (T, v));
};

struct extremes {
  BOOST_HANA_DEFINE_STRUCT(extremes, (int, least), (int, most));
};

struct affine {
  MESHAX_HOST_DEVICE auto operator()(const dense_layer<row, int>& layer, cs::tuple<int, index_t> by) const {
    const int sum = layer.w(0) + layer.w(1) + layer.b * cs::get<0>(by);
    return cs::make_tuple(point<int>{sum, -sum}, cs::get<1>(by));
  }
};

struct order {
  MESHAX_HOST_DEVICE extremes operator()(point<int> p) const {
    return p.u < p.v ? extremes{p.u, p.v} : extremes{p.v, p.u};
  }
};

struct span_of {
  template <class Extremes, class Out>
  MESHAX_HOST_DEVICE void operator()(const Extremes& both, Out out) const {
    const auto& [least, most] = both;
    mx::member<"u">(out) = most - least;
    mx::member<"v">(out) = mx::member<"most">(both);
  }
};

struct rotate {
  template <class T>
  MESHAX_HOST_DEVICE point<T> operator()(const point<T>& p) const {
    return {p.u + p.v, p.u - p.v};
  }
};

struct join_rows {
  auto result(const point<cs::dextents<index_t, 1>>& shapes) const {
    return dense_layer<decltype(mx::result<int>(1)), decltype(mx::result<int>())>{mx::result<int>(shapes.u.extent(0)),
                                                                                  mx::result<int>()};
  }

  template <class Group>
  MESHAX_HOST_DEVICE void operator()(Group group, point<row> p, mx::view<int, 1> sum, int& first) const {
    for (index_t i = group.rank(); i < sum.extent(0); i += group.size()) sum(i) = p.u(i) + p.v(i);
    if (group.rank() == 0) first = p.v(0);
  }
};

SUITE_CASE("pmap and vmap take and give tuples and structs of arrays") {
  const auto mesh = line(count(2));
  const std::vector<int> weights = iota<int>(6);
  const dense_layer<mx::view<const int, 2>, std::vector<int>> layer{matrix(weights, 3, 2), {1, 2, 3}};
  const auto map = mx::pmap<x, mx::in_axes<0, 0>>(mesh, affine{});
  const auto [points, indices] = map(layer, std::pair{10, mx::iota(3)});
  STATIC_REQUIRE(std::is_same_v<decltype(points), const point<ints<mx::spec<x>>>>);
  CHECK(values_of(points.u) == std::vector{11, 25, 39});
  CHECK(values_of(points.v) == std::vector{-11, -25, -39});
  CHECK(values_of(indices) == iota<index_t>(3));
  CHECK(mx::explain(map, layer, std::pair{10, mx::iota(3)}).devices == mesh.size());

  // A struct that is no template has no form for arrays, so its members are reached by name or by binding.
  const auto sorted = mx::vmap(order{})(points);
  CHECK(values_of(mx::member<"least">(sorted)) == std::vector{-11, -25, -39});
  auto spans = mx::reshard<mx::spec<x>>(points);
  mx::vmap(span_of{})(sorted, mx::into(spans));
  CHECK(values_of(spans.u) == std::vector{22, 50, 78});
  CHECK(values_of(spans.v) == std::vector{11, 25, 39});

  auto whole = mx::empty<extremes, mx::spec<x>>(mesh, {3});
  mx::vmap(order{})(points, mx::into(whole));
  CHECK(mx::to_host(whole)(2).most == 39);
}

SUITE_CASE("maps of trees of blocks keep their kinds and their varying axes") {
  const auto mesh = line(count(2));
  const index_t n = mesh.size();
  const std::vector<int> values = iota<int>(80 * n);
  const auto given =
      mx::shard<mx::spec<x>>(mesh, point<mx::view<const int, 2>>{matrix(values, 2 * n, 40), matrix(values, 2 * n, 40)});
  const auto [turned, joined] = mx::to_host(mx::shard_map<mx::spec<x>>([](auto& /*device*/, const auto& p) {
    const auto rotated = mx::vmap(mx::vmap(mx::lanewise(rotate{})))(p);
    static_assert(std::is_same_v<decltype(rotated.u), mx::block<int, 2, mx::axes<x>, platform>>);
    return std::pair{rotated, mx::vmap(mx::cooperative(join_rows{}))(p)};
  })(given));
  CHECK(turned.u(1, 39) == 158);
  CHECK(turned.v.to_vector() == std::vector(values.size(), 0));
  CHECK(joined.w == turned.u);
  CHECK(joined.b(1) == 40);
}

SUITE_CASE("in_axes has an entry for each tree, or for each of its arrays") {
  const std::vector<int> values = iota<int>(4);
  const dense_layer<mx::view<const int, 2>, mx::view<const int, 2>> square{matrix(values, 2, 2), matrix(values, 2, 2)};
  const auto corner = [](const auto& p, const auto& offsets) { return p.w(1) * 10 + p.b(1) + cs::get<0>(offsets)(3); };
  const std::tuple shared{values};
  CHECK(mx::vmap<mx::in_axes<1, mx::broadcast>>(corner)(square, shared).to_vector() == std::vector{25, 36});
  CHECK(mx::vmap<mx::in_axes<0, 1, mx::broadcast>>(corner)(square, shared).to_vector() == std::vector{15, 36});

  const auto add_length = [](const auto& both) { return both.w + std::ssize(both.b.text); };
  struct label {
    std::string text;
  };
  CHECK(mx::vmap(add_length)(dense_layer<std::vector<int>, label>{values, {"four"}})(3) == 7);

  // Without an array in it, a struct is one value.
  const auto shifted = [](int value, const extremes& by) { return value + by.most; };
  CHECK(mx::vmap(shifted)(values, extremes{0, 5}).to_vector() == iota<int>(4, 5));
}

}  // namespace test::map_trees
