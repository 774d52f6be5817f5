// argmin, argmax and scans under every schedule, and ragged arrays.

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "common.hpp"

namespace test::along_an_axis {

using mx::named;
using mx::none;

/// Associative, and it neither commutes nor has an identity.
struct first_odd_or_last {
  MESHAX_HOST_DEVICE int operator()(int earlier, int later) const { return earlier % 2 != 0 ? earlier : later; }
};

SUITE_CASE("argmin, argmax and scans under random schedules equal a serial loop") {
  for (unsigned seed = 0; seed < random_cases; ++seed) {
    CAPTURE(seed);
    const random_case c(seed);
    const index_t ni = c.ni + 1;
    const index_t nj = c.nj + 1;
    const auto values = random_values<int>(ni * nj, seed);
    std::vector<index_t> least(ni), most(nj);
    std::vector<int> sums(values.size()), before(values.size()), picked(values.size());
    for (index_t n = 0; n < ni * nj; ++n) {
      const index_t r = n / nj;
      const index_t s = n % nj;
      if (values[n] < values[r * nj + least[r]]) least[r] = s;
      if (values[n] > values[most[s] * nj + s]) most[s] = r;
      sums[n] = values[n] + (s == 0 ? 0 : sums[n - 1]);
      before[n] = r == 0 ? 0 : before[n - nj] + values[n - nj];
      picked[n] = s == 0 ? 2 * values[n] : first_odd_or_last{}(picked[n - 1], s % 29 == 28 ? values[n] : 2 * values[n]);
    }
    const auto body = [](auto v) {
      const auto mostly_even = mx::select(mx::axis_index<j>(v) % 29 == 28, v, 2 * v);
      return std::tuple{mx::argmin<j>(v), mx::argmax<i>(v), mx::pscan<j>(v), mx::pscan<i>(v, mx::exclusive),
                        mx::pscan<j>(mostly_even, first_odd_or_last{})};
    };
    using outs = mx::out_names<named<i>, named<j>, named<i, j>, named<i, j>, named<i, j>>;
    const auto check = [&](auto... places) {
      const auto got = mx::xmap<mx::in_names<named<i, j>>, outs>(body, places..., c.loop_i,
                                                                 c.loop_j)(replicated(c.mesh, values, ni, nj));
      CHECK(values_of(std::get<0>(got)) == least);
      CHECK(values_of(std::get<1>(got)) == most);
      CHECK(values_of(std::get<2>(got)) == sums);
      CHECK(values_of(std::get<3>(got)) == before);
      CHECK(values_of(std::get<4>(got)) == picked);
    };
    check(mx::on_mesh<i, x, y>{});
    check(mx::on_mesh<j, y, x>{}, mx::on_lanes<i>{});
  }
}

SUITE_CASE("argmin and argmax give the first NaN, or else the first of equals") {
  constexpr float inf = std::numeric_limits<float>::infinity();
  const auto mesh = line(3);
  const auto map = mx::xmap<mx::in_names<named<i>>, mx::out_names<named<>, named<>>>(
      [](auto v) { return std::tuple{mx::argmin<i>(v), mx::argmax<i>(v)}; });
  const auto places = [&](const std::vector<float>& values) {
    const auto [least, most] = map(mx::shard<mx::spec<x>>(mesh, values));
    return std::vector{values_of(least)[0], values_of(most)[0]};
  };
  CHECK(places({-inf, inf, 1, NAN, NAN, 2}) == std::vector<index_t>{3, 3});
  CHECK(places({0.F, -0.F, 0.F, -0.F}) == std::vector<index_t>{0, 0});
  CHECK(places({inf, inf}) == std::vector<index_t>{0, 0});
  CHECK(places({-inf, -inf}) == std::vector<index_t>{0, 0});
  std::vector<float> many(9000, 1);
  many[4100] = many[4133] = many[8000] = 0;
  many[8999] = 2;
  CHECK(places(many) == std::vector<index_t>{4100, 8999});
  CHECK_ERROR(places({}), "argmin: axis i has no indices");
}

SUITE_CASE("a long scan of floats does not drift") {
  const std::vector<float> values(simulated ? 40'000 : 1'000'000, 0.1F);
  const auto sums = values_of(mx::pmap<x, named<i>>(line(2), [](auto v) { return mx::pscan<i>(v); })(values));
  double worst = 0;
  for (std::size_t n = 0; n < sums.size(); ++n)
    worst = std::max(worst, std::abs(sums[n] / (static_cast<double>(n + 1) * double{0.1F}) - 1));
  CHECK(worst < 2e-6);
}

SUITE_CASE("xmap takes ragged arrays, and its results are cut like them") {
  const auto mesh = line(4);
  using lists = std::vector<std::vector<int>>;
  const auto values = deal(mesh, lists{{4}, {}, {2, 7, 1, 1}, {5}});
  const auto whole = mx::shard<mx::spec<none>>(mesh, std::vector{10, 20, 30, 40, 50, 60});
  const auto body = [](auto v, auto w) {
    return std::tuple{v + w + 100 * mx::axis_index<i>(v), mx::pmean<i>(v * 3), mx::argmin<i>(v), mx::pscan<i>(v),
                      mx::ppermute<i>(v, mx::shift{2}),   mx::all_gather<i>(v)};
  };
  using one = named<i>;
  const auto map = mx::xmap<mx::in_names<one, one>, mx::out_names<one, named<>, named<>, one, one, named<none>>>(
      body, mx::on_mesh<i, x>{}, mx::in_chunks<i>{3});
  const auto [sums, mean, least, running, shifted, all] = map(values, whole);
  static_assert(std::is_same_v<decltype(sums)::spec_type, mx::spec<mx::ragged<x>>>);
  CHECK(values_of(sums) == std::vector<index_t>{14, 122, 237, 341, 451, 565});
  CHECK(sums.held_by(2, 0) == mx::interval{1, 5});
  CHECK(values_of(mean) == std::vector{10.F});
  CHECK(values_of(least) == std::vector<index_t>{3});
  CHECK(values_of(running) == std::vector{4, 6, 13, 14, 15, 20});
  CHECK(values_of(shifted) == std::vector{1, 5, 4, 2, 7, 1});
  CHECK(values_of(all) == std::vector{4, 2, 7, 1, 1, 5});
  check_mentions(to_string(mx::explain(map, values, whole)), "a loop of 2 chunks of 3");

  const auto add = mx::vmap<one>([](auto a, auto b) { return a + b; });
  CHECK(values_of(add(values, running)) == std::vector{8, 8, 20, 15, 16, 25});
  CHECK_ERROR(add(values, deal(mesh, lists{{4}, {2}, {7, 1, 1}, {5}})), "block 1 of the ragged axis i", "reshard");
}

}  // namespace test::along_an_axis
