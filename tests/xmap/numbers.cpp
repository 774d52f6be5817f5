// Sums that are long, wide or infinite, divisions that select drops, and NaN in an argmin.

#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>
#include <vector>

#include "common.hpp"

namespace test::numbers {

using mx::named;
using mx::none;

/// A serial sum of floats is 100 times further off after 10,000 terms.
template <class T>
void check_tenths(const std::vector<T>& actual, std::size_t count, double terms) {
  CHECK(actual.size() == count);
  const double exact = terms * static_cast<T>(0.1);
  for (const T value : actual) CHECK(std::abs(value - exact) <= 12 * std::numeric_limits<T>::epsilon() * exact);
}

SUITE_CASE("the error of a sum does not grow with its length, along either axis and in any chunks") {
  const index_t rows = simulated ? 200'000 : 1'000'000;
  const std::vector<float> values(2 * rows, 0.1F);
  const auto mesh = line(2);
  const auto body = [](auto v) { return std::tuple{mx::pmean<i>(v), mx::psum<i, j>(v)}; };
  const auto check = [&](index_t ni, index_t nj, index_t chunk) {
    CAPTURE(ni, nj, chunk);
    const auto [means, sum] = mx::xmap<mx::in_names<named<i, j>>, mx::out_names<named<j>, named<>>>(
        body, mx::in_chunks<i>{chunk})(mx::shard<mx::spec<x, none>>(mesh, matrix(values, ni, nj)));
    check_tenths(std::vector{values_of(means).front(), values_of(means).back()}, 2, 1);
    check_tenths(values_of(sum), 1, static_cast<double>(ni * nj));
  };
  check(rows, 2, 0);
  check(2, simulated ? 20'000 : rows, 0);
  check(1500, 3, 1);
}

SUITE_CASE("a long sum of doubles is as close, and one that is infinite is no NaN") {
  const auto sum =
      mx::pmap<x, named<i>>(line(1), [](auto v) { return v * 0 + mx::psum<i>(v); }, {.chunk_elements = 50});
  std::vector<double> values(10'000, 0.1);
  check_tenths(std::vector{values_of(sum(values)).back()}, 1, 10'000);
  values[70] = std::numeric_limits<double>::infinity();
  CHECK(values_of(sum(values)).back() == values[70]);
}

SUITE_CASE("the mean of 64-bit integers over a logical axis neither wraps nor cancels") {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const auto mean = mx::xmap<mx::in_names<named<i>>, mx::out_names<named<>>>([](auto v) { return mx::pmean<i>(v); });
  const auto mesh = line(2);
  const auto mean_of = [&](const std::vector<std::int64_t>& values) {
    return values_of(mean(mx::shard<mx::spec<x>>(mesh, values)));
  };
  CHECK(mean_of({most, most, most, most}) == std::vector{0x1p63});
  CHECK(mean_of({most - 3, most, -most, -most}) == std::vector{-0.75});
}

struct share_or_zero {
  template <class T>
  MESHAX_HOST_DEVICE auto operator()(T total, T n) const {
    return mx::select(n > 0, total / n + total % n, 0);
  }
};

/// With plain integers, nvcc drops the guard of a division for compute capability 10.0, which no test can run.
struct is_pack {
  template <class T>
  MESHAX_HOST_DEVICE int operator()(T /*value*/) const {
    return std::is_arithmetic_v<T> ? 0 : 1;
  }
};

/// Also uses each function that a pack has.
struct share_of_floats {
  template <class T>
  MESHAX_HOST_DEVICE auto operator()(T total, T n) const {
    const T one = mx::sqrt(mx::exp(mx::log(mx::abs(mx::min(mx::max(n, -1.F), -1.F)))));
    return mx::cast<int>(total * one) / mx::cast<int>(n);
  }
};

SUITE_CASE("a division of integers that select drops does not trap") {
  constexpr int lowest = std::numeric_limits<int>::lowest();
  const auto mesh = line(2);
  // Whole packs, and some left over.
  std::vector<int> totals;
  std::vector<int> counts;
  std::vector<int> expected;
  for (int round = 0; round < 45; ++round) {
    totals.insert(totals.end(), {7, lowest, 7});
    counts.insert(counts.end(), {2, -1, 0});
    expected.insert(expected.end(), {4, 0, 0});
  }
  const auto a = mx::shard<mx::spec<x>>(mesh, totals);
  const auto b = mx::shard<mx::spec<x>>(mesh, counts);
  CHECK(values_of(mx::vmap(mx::lanewise(share_or_zero{}))(a, b)) == expected);

  const auto body = [](auto total, auto n) {
    return std::tuple{mx::select(n > 0, total / n + total % n, 0), mx::apply(mx::lanewise(share_or_zero{}), total, n),
                      total / n, total % n,
                      mx::apply(mx::lanewise(share_of_floats{}), mx::cast<float>(total), mx::cast<float>(n))};
  };
  using one = named<i>;
  const auto [named_shares, applied, quotients, rests, of_floats] =
      mx::xmap<mx::in_names<one, one>, mx::out_names<one, one, one, one, one>>(body)(a, b);
  CHECK(values_of(named_shares) == expected);
  CHECK(values_of(applied) == expected);
  const auto first_three = [](const std::vector<int>& all) { return std::vector(all.begin(), all.begin() + 3); };
  CHECK(first_three(values_of(quotients)) == std::vector{3, lowest, -1});
  CHECK(first_three(values_of(rests)) == std::vector{1, 0, 7});
  CHECK(first_three(values_of(of_floats)) == std::vector{3, lowest, -1});
  CHECK(values_of(mx::vmap(mx::lanewise(is_pack{}))(a)) == std::vector(totals.size(), 1));
}

SUITE_CASE("min and max keep a NaN from either side, and argmin finds the first") {
  const auto body = [](auto d) { return std::tuple{mx::argmin<i>(d), mx::max(0.F, d), mx::min(0.F, d)}; };
  const auto map = mx::xmap<mx::in_names<named<i>>, mx::out_names<named<>, named<i>, named<i>>>(body);
  const auto mesh = line(2);
  const auto [place, most, least] = map(mx::shard<mx::spec<x>>(mesh, std::vector<float>{7, NAN, 8, 2, 5}));
  CHECK(values_of(place) == std::vector<index_t>{1});
  CHECK(std::isnan(values_of(most)[1]));
  CHECK(std::isnan(values_of(least)[1]));
  CHECK(values_of(std::get<0>(map(mx::shard<mx::spec<x>>(mesh, std::vector<float>{7, 3, 8, 2, 2})))) ==
        std::vector<index_t>{3});
}

}  // namespace test::numbers
