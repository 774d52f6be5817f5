// Reductions within a device, which share a pass with what uses them.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>
#include <vector>

#include "common.hpp"

namespace test::fusion {

using mx::named;
using mx::none;
using ij = named<i, j>;

SUITE_CASE("a fused softmax and its statistics are right for rows of any length, in chunks of rows too") {
  const auto mesh = line(2);
  const auto body = [](auto v) {
    const auto most = mx::pmax<j>(v);
    const auto powers = mx::exp(v - most);
    const auto sum = mx::psum<j>(powers);
    return std::tuple{powers * (1 / sum), most + mx::log(sum)};
  };
  using shape = std::array<index_t, 3>;
  for (const auto& [rows, columns, chunk] :
       {shape{70, 1, 0}, {45, 100, 0}, {23, 257, 5}, {33, 256, 0}, {5, 4099, 0}, {1, 20'001, 0}, {0, 9, 0}}) {
    CAPTURE(rows, columns, chunk);
    const auto values = random_values<float>(rows * columns, 1);
    const auto [shares, logs] = mx::xmap<mx::in_names<ij>, mx::out_names<ij, named<i>>>(
        body, mx::in_chunks<i>{chunk})(mx::shard<mx::spec<x, none>>(mesh, matrix(values, rows, columns)));
    std::vector<double> expected(rows);
    for (index_t n = 0; n < rows * columns; ++n) expected[n / columns] += std::exp(double{values[n]});
    for (double& sum : expected) sum = std::log(sum);
    check_close(values_of(shares), serial_softmax(values, columns));
    check_close(values_of(logs), expected);
  }
}

SUITE_CASE("reductions of one type keep their own results, however many there are") {
  const auto mesh = line(1);
  constexpr index_t rows = 40;
  constexpr index_t columns = 70;
  const auto a = random_values<int>(rows * columns, 1);
  const auto b = random_values<int>(rows * columns, 2);
  const auto body = [](auto u, auto v) {
    const auto dot = [](auto p, auto q) { return mx::psum<j>(p * q); };
    const auto three = [&] { return u * dot(u, u) + v * dot(v, v) - dot(u, v); };
    return std::tuple{three(), three() + dot(v, u)};
  };
  const auto [some, more] = mx::xmap<mx::in_names<ij, ij>, mx::out_names<ij, ij>>(body)(
      mx::shard<mx::spec<x, none>>(mesh, matrix(a, rows, columns)),
      mx::shard<mx::spec<x, none>>(mesh, matrix(b, rows, columns)));
  std::vector<int> with_three(a.size()), with_four(a.size());
  for (index_t n = 0; n < rows * columns; ++n) {
    const index_t first = n - n % columns;
    const auto dot = [&](const auto& p, const auto& q) {
      return std::inner_product(&p[first], &p[first] + columns, &q[first], 0);
    };
    with_four[n] = a[n] * dot(a, a) + b[n] * dot(b, b);
    with_three[n] = with_four[n] - dot(a, b);
  }
  CHECK(values_of(some) == with_three);
  CHECK(values_of(more) == with_four);
}

SUITE_CASE("a row may be a middle axis, or several axes") {
  constexpr index_t ni = 3, nj = 11, nk = 300;
  const auto values = random_values<int>(ni * nj * nk, 3);
  using ijk = named<i, j, k>;
  const auto body = [](auto v) {
    return std::tuple{v - mx::pmax<j>(v) * mx::psum<j>(v), v - mx::psum<j, k>(v), v - mx::psum<i, k>(v)};
  };
  const auto [middle, inner, apart] = mx::xmap<mx::in_names<ijk>, mx::out_names<ijk, ijk, ijk>>(body)(
      mx::shard<mx::spec<none, none, none>>(line(1), mx::view<const int, 3>(values.data(), ni, nj, nk)));
  std::vector<int> most(ni * nk, -99), sums(ni * nk), by_i(ni), by_j(nj);
  const auto column = [](index_t n) { return n / (nj * nk) * nk + n % nk; };
  for (index_t n = 0; n < std::ssize(values); ++n) {
    most[column(n)] = std::max(most[column(n)], values[n]);
    sums[column(n)] += values[n];
    by_i[n / (nj * nk)] += values[n];
    by_j[n / nk % nj] += values[n];
  }
  std::array expected{values, values, values};
  for (index_t n = 0; n < std::ssize(values); ++n) {
    expected[0][n] -= most[column(n)] * sums[column(n)];
    expected[1][n] -= by_i[n / (nj * nk)];
    expected[2][n] -= by_j[n / nk % nj];
  }
  CHECK((values_of(middle) == expected[0]));
  CHECK((values_of(inner) == expected[1]));
  CHECK((values_of(apart) == expected[2]));
}

SUITE_CASE("a chain of reductions too long for one pass is cut into several") {
  const auto layer = [](auto v) {
    const auto centred = v - mx::pmean<j>(v);
    return centred / mx::sqrt(mx::pmean<j>(centred * centred));
  };
  const std::vector<float> values{1, 5, 1, 5, 9, 3, 3, 9};
  const auto map = mx::xmap<mx::in_names<ij>, mx::out_names<ij>>([&](auto v) { return layer(layer(layer(v))); });
  check_close(values_of(map(mx::shard<mx::spec<x, none>>(line(1), matrix(values, 2, 4)))),
              {-1, 1, -1, 1, 1, -1, -1, 1});
}

SUITE_CASE("the result of a reduction can be assigned another in a loop") {
  const auto body = [](auto m) {
    auto sums = mx::psum<j>(m);
    const auto first = sums;
    for (int round = 0; round < 2; ++round) sums = mx::psum<j>(m * sums);
    return sums + first;
  };
  const auto values = iota<int>(4);
  CHECK(values_of(mx::xmap<mx::in_names<ij>, mx::out_names<named<i>>>(body)(
            mx::shard<mx::spec<x, none>>(line(2), matrix(values, 2, 2)))) == std::vector{2, 130});
}

#ifndef MESHAX_TEST_GPU

SUITE_CASE("on a CPU a tile goes through every step before the next, and a shared function runs once") {
  constexpr index_t rows = 300;
  constexpr index_t columns = 200;
  std::vector<int> calls;
  const auto noted = [&calls](int step) {
    return [&calls, step](float value) {
      calls.push_back(step);
      return value;
    };
  };
  const auto mesh = line(1);
  const auto values = random_values<float>(rows * columns, 5);
  const auto in = mx::shard<mx::spec<x, none>>(mesh, matrix(values, rows, columns));
  const auto normalise = [&](auto stop) {
    return values_of(mx::xmap<mx::in_names<ij>, mx::out_names<ij>>([&](auto v) {
      // Two nodes of one type, which must not be taken for each other.
      const auto a = mx::apply(noted(0), v / 7);
      const auto b = mx::apply(noted(1), v / 3);
      return mx::apply(noted(2), a + b - stop(mx::psum<j>(a)) - stop(mx::psum<j>(b)));
    })(in));
  };
  const auto fused = normalise([](auto sum) { return sum; });
  if (mesh.local_size() != 0) {
    for (const int step : {0, 1, 2}) CHECK(std::ranges::count(calls, step) == rows * columns);
    CHECK(std::ranges::find(calls, 2) - calls.begin() < rows * columns / 4);
  }
  CHECK((fused == normalise([](auto sum) { return mx::evaluate(sum); })));
}

#endif

}  // namespace test::fusion
