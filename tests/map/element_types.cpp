// Element types whose arithmetic nvcc would drop from a kernel without a word.

#include <algorithm>
#include <cmath>
#include <complex>
#include <tuple>
#include <vector>

#include "on_device.hpp"

namespace test::element_types {

using complex = std::complex<float>;
using mx::named;
using mx::none;
struct i : mx::axis<"i"> {};
struct j : mx::axis<"j"> {};

/// Gaussian integers, whose sums and products are exact. None is zero.
std::vector<complex> random_complex(index_t count, unsigned seed) {
  const auto parts = random_ints(2 * count, seed);
  std::vector<complex> values(count);
  for (index_t k = 0; k < count; ++k)
    values[k] = {static_cast<float>(parts[2 * k] | 1), static_cast<float>(parts[2 * k + 1] % 4 * 20)};
  return values;
}

template <class F>
auto pairwise(const std::vector<complex>& a, const std::vector<complex>& b, F f) {
  std::vector<decltype(f(a[0], b[0]))> result(a.size());
  std::ranges::transform(a, b, result.begin(), f);
  return result;
}

SUITE_CASE("xmap's operators and casts on std::complex equal the host's") {
  auto a = random_complex(37, 1);
  auto b = random_complex(37, 2);
  b[3] = a[3];
  b[4] = std::conj(a[4] = {1, 2});
  a[5] = {3e20F, 4e20F};  // the square of this divisor's length overflows
  b[5] = {1e10F, 0};
  const auto polynomial = [](auto u, auto v) { return -(u * v) + 2.F * u - complex(1, 2); };
  const auto body = [&](auto u, auto v) {
    return std::tuple{
        polynomial(u, v), v / u, (u == v) + 2 * (u != v),
        mx::cast<std::complex<double>>(u) + mx::cast<std::complex<double>>(mx::cast<double>(mx::axis_index<i>(u)))};
  };
  using one = named<i>;
  const auto mesh = line(2);
  const auto [mixed, quotients, equal, wide] = mx::xmap<mx::in_names<one, one>, mx::out_names<one, one, one, one>>(
      body)(mx::shard<mx::spec<x>>(mesh, a), mx::shard<mx::spec<x>>(mesh, b));

  const auto close = [](complex got, complex want) { return std::abs(got - want) <= 1e-6F * std::abs(want); };
  CHECK(std::ranges::equal(values_of(mixed), pairwise(a, b, polynomial), close));
  CHECK(std::ranges::equal(values_of(quotients), pairwise(a, b, [](complex u, complex v) { return v / u; }), close));
  CHECK(values_of(equal) == pairwise(a, b, [](complex u, complex v) { return u == v ? 1 : 2; }));
  std::vector<std::complex<double>> shifted(a.begin(), a.end());
  for (std::size_t k = 0; k < shifted.size(); ++k) shifted[k] += static_cast<double>(k);
  CHECK(values_of(wide) == shifted);
}

SUITE_CASE("a product or quotient with an infinite std::complex is infinite or zero") {
  const std::vector<complex> a{{INFINITY, -INFINITY}, {0, 2}, {INFINITY, NAN}, {NAN, 1}};
  const std::vector<complex> b{{0, 2}, {INFINITY, -INFINITY}, {1, 1}, {1, 1}};
  using one = named<i>;
  const auto mesh = line(1);
  const auto [products, quotients] = mx::xmap<mx::in_names<one, one>, mx::out_names<one, one>>([](auto u, auto v) {
    return std::tuple{u * v, u / v};
  })(mx::shard<mx::spec<x>>(mesh, a), mx::shard<mx::spec<x>>(mesh, b));
  const complex up{INFINITY, INFINITY};
  const auto p = values_of(products);
  const auto q = values_of(quotients);
  CHECK(std::vector(p.begin(), p.end() - 1) == std::vector(3, up));
  CHECK(std::vector(q.begin(), q.end() - 1) == std::vector<complex>{-up, 0, std::conj(up)});
  CHECK((std::isnan(p[3].real()) && std::isnan(q[3].real())));
}

SUITE_CASE("xmap sums std::complex along either axis") {
  constexpr index_t rows = 4;
  constexpr index_t columns = 1100;  // several warps share a row
  const auto values = random_complex(rows * columns, 3);
  std::vector<complex> row_sums(rows);
  std::vector<complex> column_means(columns);
  for (index_t k = 0; k < rows * columns; ++k) {
    row_sums[k / columns] += values[k];
    column_means[k % columns] += values[k] / float{rows};
  }
  const auto body = [](auto v) { return std::tuple{mx::psum<j>(v), mx::pmean<i>(v)}; };
  const auto [sums, means] = mx::xmap<mx::in_names<named<i, j>>, mx::out_names<named<i>, named<j>>>(body)(
      mx::shard<mx::spec<x, none>>(line(2), matrix(values, rows, columns)));
  CHECK(values_of(sums) == row_sums);
  CHECK(values_of(means) == column_means);
}

struct halve {
  MESHAX_HOST_DEVICE float operator()(int value) const { return static_cast<float>(value) / 2; }
};

/// A cooperative function may copy std::complex through views, and have meshax add it up.
struct sum_row {
  template <class Group>
  MESHAX_HOST_DEVICE void operator()(const Group& members, mx::view<const complex, 1> row,
                                     mx::view<complex, 1> out) const {
    const complex total = mx::psum(members, row(members.rank()));
    if (members.rank() == 0) out(0) = total;
  }
};

SUITE_CASE("vmap converts real results to std::complex") {
  const auto mesh = line(2);
  auto out = mx::empty<complex, mx::spec<x>>(mesh, {3});
  mx::vmap(halve{})(mx::shard<mx::spec<x>>(mesh, std::vector{1, -4, 7}), mx::into(out));
  CHECK(values_of(out) == std::vector<complex>{0.5F, -2.F, 3.5F});
}

SUITE_CASE("a group sums std::complex") {
  const auto mesh = line(1);
  const auto values = random_complex(32, 4);
  auto out = mx::empty<complex, mx::spec<x, none>>(mesh, {1, 1});
  mx::vmap(mx::cooperative(sum_row{}))(mx::shard<mx::spec<x, none>>(mesh, matrix(values, 1, 32)), mx::into(out));
  complex total;
  for (int k = 0; k < (platform::on_host ? 1 : 32); ++k) total += values[k];
  CHECK(values_of(out) == std::vector{total});
}

}  // namespace test::element_types
