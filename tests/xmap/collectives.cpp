#include <algorithm>
#include <limits>
#include <vector>

#include "common.hpp"

namespace test::collectives {

using mx::named;
using mx::none;

SUITE_CASE("every collective under random schedules equals a serial loop") {
  for (unsigned seed = 0; seed < random_cases; ++seed) {
    CAPTURE(seed);
    random_case c(seed);
    const index_t n = c.ni * c.nj;
    const auto values = random_values<int>(n, seed);
    const index_t by = c.below(20) - 10;
    std::vector<int> targets = iota<int>(c.nj);
    std::ranges::shuffle(targets, c.random);
    mx::permutation pairs;
    for (int from = 1; from < c.nj; ++from) pairs.emplace_back(from, targets[from]);

    std::vector<int> sums(c.nj), least(c.ni, std::numeric_limits<int>::max()), shifted(n), permuted(n), gathered(n);
    std::vector<index_t> most{std::numeric_limits<index_t>::lowest()};
    for (index_t r = 0; r < c.ni; ++r) {
      for (index_t s = 0; s < c.nj; ++s) {
        const int value = values[r * c.nj + s];
        sums[s] += value;
        least[r] = std::min(least[r], value);
        most[0] = std::max(most[0], value * r - s);
        shifted[(r + by + 20 * c.ni) % c.ni * c.nj + s] = gathered[s * c.ni + r] = value;
        if (s > 0) permuted[r * c.nj + targets[s]] = value;
      }
    }

    const auto body = [&](auto v) {
      return std::tuple{mx::psum<i>(v),
                        mx::pmin<j>(v),
                        mx::pmax<i, j>(v * mx::axis_index<i>(v) - mx::axis_index<j>(v)),
                        mx::ppermute<i>(v, mx::shift{by}),
                        mx::ppermute<j>(v, pairs),
                        mx::all_gather<i>(v)};
    };
    using outs = mx::out_names<named<j>, named<i>, named<>, named<i, j>, named<i, j>, named<j, none>>;
    const auto check = [&](const auto& array, auto... places) {
      const auto got = mx::xmap<mx::in_names<named<i, j>>, outs>(body, places..., c.loop_i, c.loop_j)(array);
      CHECK(values_of(std::get<0>(got)) == sums);
      CHECK(values_of(std::get<1>(got)) == least);
      CHECK(values_of(std::get<2>(got)) == most);
      CHECK(values_of(std::get<3>(got)) == shifted);
      CHECK(values_of(std::get<4>(got)) == permuted);
      CHECK(values_of(std::get<5>(got)) == gathered);
    };
    check(mx::shard<mx::spec<x, none>>(c.mesh, matrix(values, c.ni, c.nj)), mx::on_mesh<j, y>{});
    check(replicated(c.mesh, values, c.ni, c.nj), mx::on_mesh<j, y, x>{});
  }
}

SUITE_CASE("the mean of 0 to 11 is 5.5, even if a device has no rows") {
  const auto mean =
      mx::xmap<mx::in_names<named<i, j>>, mx::out_names<named<>>>([](auto v) { return mx::pmean<i, j>(v); });
  const std::vector<int> values = iota<int>(12);
  for (const int devices : {2, 4}) {
    CHECK(values_of(mean(mx::shard<mx::spec<x, none>>(line(devices), matrix(values, 3, 4)))) == std::vector{5.5F});
  }
}

SUITE_CASE("pmap with an axis name sums all 16 elements on 8 devices") {
  const auto mesh = line(8);
  const auto shares = mx::pmap<x, named<i>>(mesh, [](auto v) { return v / mx::psum<i>(v); })(iota<float>(16));
  static_assert(std::is_same_v<decltype(shares)::spec_type, mx::spec<x>>);
  std::vector<double> expected = iota<double>(16);
  for (double& value : expected) value /= 120;
  check_close(values_of(shares), expected);

  // A sum that is used twice moves as many bytes as one that is used once.
  const std::uint64_t once = mesh.bytes_moved();
  mx::pmap<x, named<i>>(mesh, [](auto v) {
    const auto sum = mx::psum<i>(v);
    return std::tuple{v / sum, v / sum};
  })(iota<float>(16));
  CHECK(once > 0);
  CHECK(mesh.bytes_moved() == 2 * once);
}

SUITE_CASE("[a, b, c] shifted by one is [c, a, b], and a bad permutation is named") {
  const auto mesh = line(2);
  const std::vector letters{'a', 'b', 'c'};
  mx::permutation pairs{{0, 1}, {1, 2}, {2, 0}};
  const auto permute = mx::pmap<x, named<i>>(mesh, [&](auto v) { return mx::ppermute<i>(v, pairs); });
  CHECK(values_of(permute(letters)) == std::vector{'c', 'a', 'b'});
  const auto open = [](auto v) { return mx::ppermute<i>(v, mx::shift{.by = -1, .wrap = false}); };
  CHECK(values_of(mx::pmap<x, named<i>>(mesh, open)(letters)) == std::vector{'b', 'c', '\0'});
  pairs = {{0, 3}};
  CHECK_ERROR(permute(letters), "(0, 3)", "3 indices of axis i");
  pairs = {{0, 1}, {2, 1}};
  CHECK_ERROR(permute(letters), "index 1 is a destination twice");
}

struct dot {
  template <class Group>
  MESHAX_HOST_DEVICE int operator()(Group group, mx::view<const int, 1> a, mx::view<const int, 1> b) const {
    int sum = 0;
    for (index_t n = group.rank(); n < a.extent(0); n += group.size()) sum += a(n) * b(n);
    return mx::psum(group, sum);
  }
};

struct scaled_ends {
  template <class Extents>
  static auto result(Extents /*row*/, int /*scale*/) {
    return mx::result<int>(2);
  }

  template <class Row, class Out>
  MESHAX_HOST_DEVICE void operator()(Row row, int scale, Out out) const {
    out(0) = row(0) * scale;
    out(1) = row(row.extent(0) - 1) * scale;
  }
};

SUITE_CASE("element functions of any kind get the positional dimensions as slices") {
  const auto mesh = grid(2, 2);
  const auto left = random_values<int>(120, 1);
  const auto right = random_values<int>(15, 2);
  const auto body = [](auto a, auto b) {
    return std::tuple{
        mx::apply(mx::cooperative(dot{}), a, b),
        mx::apply(mx::lanewise(scaled_ends{}), a, 10) + mx::psum<j>(mx::apply(mx::lanewise(scaled_ends{}), b, 1))};
  };
  const auto map = mx::xmap<mx::in_names<named<i, none>, named<none, j>>, mx::out_names<named<i, j>, named<i, none>>>(
      body, mx::on_mesh<i, x>{}, mx::on_mesh<j, y>{}, mx::in_chunks<i>{17}, mx::in_chunks<j>{2});
  const auto [dots, ends] = map(replicated(mesh, left, 40, 3), replicated(mesh, right, 3, 5));
  std::vector<int> expected_dots(200);
  std::vector<int> expected_ends;
  for (index_t r = 0; r < 40; ++r) {
    for (index_t n = 0; n < 15; ++n) expected_dots[r * 5 + n % 5] += left[r * 3 + n / 5] * right[n];
    for (const index_t end : {0, 2}) {
      expected_ends.push_back(10 * left[r * 3 + end]);
      for (index_t s = 0; s < 5; ++s) expected_ends.back() += right[end * 5 + s];
    }
  }
  CHECK(values_of(dots) == expected_dots);
  CHECK(values_of(ends) == expected_ends);
}

}  // namespace test::collectives
