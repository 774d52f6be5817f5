// Named axes in a shard_map body.

#include <algorithm>
#include <numeric>
#include <tuple>
#include <type_traits>
#include <vector>

#include "common.hpp"

namespace test::on_blocks {

using mx::named;
using mx::none;

template <class Block, class... Axes>
constexpr bool varies_along = std::is_same_v<typename std::remove_cvref_t<Block>::varying_type, mx::axes<Axes...>>;

SUITE_CASE("a loss is the mean over a named axis and a mesh axis, however uneven the blocks") {
  const auto mesh = grid(3, 2);
  const auto body = [](auto inputs, auto weights, auto targets) {
    const auto error = mx::psum<k, y>(inputs * weights) - targets;
    return std::tuple{mx::pmean<i, x>(error * error), mx::pmean<i, x>(error * inputs), error};
  };
  const auto loss = mx::xmap<mx::in_names<named<i, k>, named<k>, named<i>>, mx::out_names<named<>, named<k>, named<i>>>(
      body, mx::in_chunks<i>{2});
  const auto step = mx::shard_map<mx::spec<>, mx::spec<y>, mx::spec<x>>([&](auto& device, auto a, auto w, auto t) {
    auto results = loss(device, a, w, t);
    static_assert(varies_along<decltype(std::get<0>(results))>);
    static_assert(varies_along<decltype(std::get<1>(results)), y>);
    static_assert(varies_along<decltype(std::get<2>(results)), x>);
    return results;
  });
  for (const index_t rows : {9, 7, 2}) {
    CAPTURE(rows);
    const auto a = random_values<float>(rows * 5, 1);
    const auto w = random_values<float>(5, 2);
    const auto t = random_values<float>(rows, 3);
    std::vector<double> errors(rows), mean(1), gradient(5);
    for (index_t r = 0; r < rows; ++r) {
      errors[r] = std::inner_product(w.begin(), w.end(), &a[r * 5], -double{t[r]});
      mean[0] += errors[r] * errors[r] / static_cast<double>(rows);
      for (index_t c = 0; c < 5; ++c) gradient[c] += errors[r] * a[r * 5 + c] / static_cast<double>(rows);
    }
    const auto got = step(mx::shard<mx::spec<x, y>>(mesh, matrix(a, rows, 5)), mx::shard<mx::spec<y>>(mesh, w),
                          mx::shard<mx::spec<x>>(mesh, t));
    check_close(values_of(std::get<0>(got)), mean);
    check_close(values_of(std::get<1>(got)), gradient);
    check_close(values_of(std::get<2>(got)), errors);
  }
}

SUITE_CASE("a mesh axis and a named axis count as one line of indices") {
  const auto mesh = line(4);
  const auto values = deal(mesh, std::vector<std::vector<int>>{{}, {3, 9, 4}, {}, {9, 1}});
  const auto body = [](auto v) {
    return std::tuple{mx::argmax<x, i>(v),
                      mx::pmean<x, i>(v),
                      mx::all_gather<x, i>(v),
                      mx::pscan<x, i>(v, mx::exclusive),
                      mx::ppermute<x, i>(v, mx::shift{1}),
                      mx::axis_index<x, i>(v) + 10 * mx::axis_size<i, x>(v) + 100 * mx::axis_index<x>(v)};
  };
  using rows = mx::spec<mx::ragged<x>>;
  using outs = mx::out_axes<mx::broadcast, mx::broadcast, mx::broadcast, 0, 0, 0>;
  const auto got = mx::shard_map<mx::spec<>, mx::spec<>, mx::spec<none>, rows, rows, rows>(
      [&](auto& device, auto mine) { return mx::vmap<named<i>, outs>(body)(device, mine); })(values);
  CHECK(values_of(std::get<0>(got)) == std::vector<index_t>{1});
  CHECK(values_of(std::get<1>(got)) == std::vector{5.2F});
  CHECK(values_of(std::get<2>(got)) == std::vector{3, 9, 4, 9, 1});
  CHECK(values_of(std::get<3>(got)) == std::vector{0, 3, 12, 16, 25});
  CHECK(values_of(std::get<4>(got)) == std::vector{1, 3, 9, 4, 9});
  CHECK(values_of(std::get<5>(got)) == std::vector<index_t>{150, 151, 152, 353, 354});
}

SUITE_CASE("a collective of named values over a mesh axis alone") {
  const auto body = [](auto v) {
    return std::tuple{mx::psum<x>(v), mx::argmin<x>(v), mx::pscan<x>(v), mx::ppermute<x>(v, mx::shift{1})};
  };
  const auto got = mx::shard_map<mx::spec<none>, mx::spec<none>, mx::spec<x>, mx::spec<x>>([&](auto& device, auto v) {
    return mx::vmap<named<i>>(body)(device, v);
  })(mx::shard<mx::spec<x>>(line(3), std::vector{5, 2, 1, 2, 3, 7}));
  CHECK(values_of(std::get<0>(got)) == std::vector{9, 11});
  CHECK(values_of(std::get<1>(got)) == std::vector<index_t>{1, 0});
  CHECK(values_of(std::get<2>(got)) == std::vector{5, 2, 6, 4, 9, 11});
  CHECK(values_of(std::get<3>(got)) == std::vector{3, 7, 5, 2, 1, 2});
}

SUITE_CASE("without the device a named axis is the block's own, and a result varies as what it depends on") {
  const auto mesh = line(2);
  const auto body = [](auto v, auto w) { return std::tuple{mx::psum<i>(v), mx::psum<i>(w), w + 1, w}; };
  using outs = mx::out_axes<mx::broadcast, 0, mx::broadcast, mx::broadcast>;
  const auto got = mx::shard_map<mx::spec<x>, mx::spec<x, none>, mx::spec<none>>([&](auto& /*device*/, auto v, auto w) {
    const auto [sum, repeated, next, same] = mx::vmap<named<i>, mx::in_axes<0, mx::broadcast>, outs>(body)(v, w);
    // The sum of w counts it once for each index, and the blocks differ in length.
    static_assert(varies_along<decltype(sum), x> && varies_along<decltype(repeated), x>);
    static_assert(varies_along<decltype(next)> && varies_along<decltype(same)>);
    mx::vmap<named<j>>([](auto u) { return 2 * u; })(next, mx::into(same));
    return std::tuple{sum.reshaped(1), repeated, same};
  });
  const auto w = mx::shard<mx::spec<none>>(mesh, std::vector{10});
  const auto [sums, repeated, doubled] = got(mx::shard<mx::spec<x>>(mesh, std::vector{1, 2, 4}), w);
  CHECK(values_of(sums) == std::vector{3, 4});
  CHECK(values_of(repeated) == std::vector{20, 20, 10});
  CHECK(values_of(doubled) == std::vector{22});
  CHECK(values_of(w) == std::vector{10});
}

SUITE_CASE("xmap reads and writes slices and transposes where they lie") {
  const auto mesh = line(2);
  constexpr index_t columns = 80;
  const auto values = random_values<int>(6 * columns, 4);
  const auto in = mx::shard<mx::spec<x, none>>(mesh, matrix(values, 6, columns));
  auto out = mx::shard<mx::spec<x, none>>(mesh, matrix(values, 6, columns));
  const auto centre = mx::xmap<mx::in_names<named<i, j>, named<j, i>>, mx::out_names<named<i, j>>>(
      [](auto a, auto b) { return a + b - mx::pmax<j>(a); });
  mx::shard_map([&](auto& device, auto from, auto to) {
    centre(device, from.slice(1, 1, 71), from.slice(1, 10, 80).transposed(), mx::into(to.slice(1, 3, 73)));
  })(in, mx::into(out));
  std::vector<int> expected = values;
  for (index_t first = 0; first < 6 * columns; first += columns) {
    const int* row = &values[first];
    for (index_t c = 0; c < 70; ++c)
      expected[first + 3 + c] = row[1 + c] + row[10 + c] - *std::max_element(row + 1, row + 71);
  }
  CHECK(values_of(out) == expected);

  const auto call = [&](index_t length, index_t start) {
    mx::shard_map([&](auto& device, auto to) {
      const auto from = to.slice(1, 0, 8);
      centre(device, from, to.slice(1, 0, length).transposed(), mx::into(to.slice(1, start, start + 8)));
    })(mx::into(out));
  };
  call(8, 8);
  CHECK_ERROR(call(8, 7), "overlaps");
  CHECK_ERROR(call(7, 8), "axis j has 8 indices in input 0 and 7 in input 1");
}

SUITE_CASE("a map in another's body refuses that one's values", "[one-process]") {
  const auto in = mx::shard<mx::spec<x>>(line(1), std::vector{1, 2, 3, 4});
  const auto nest = [&](auto combine) {
    mx::shard_map([&](auto& device, auto block) {
      mx::vmap<named<i>>([&](auto outer) {
        const auto total = mx::psum<i>(outer);
        mx::vmap<named<i>>([&](auto inner) { return combine(inner, total); })(device, block.slice(0, 0, 2));
        return outer;
      })(device, block);
    })(in);
  };
  CHECK_ERROR(nest([](auto inner, auto total) { return inner + total; }), "values of two maps");
  CHECK_ERROR(nest([](auto inner, auto total) { return mx::evaluate(mx::psum<i>(inner)) = total; }),
              "values of two maps");
}

}  // namespace test::on_blocks
