#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include <meshax/vmap.hpp>

#include "support/catch.hpp"
#include "support/counting_new.hpp"

namespace mx = meshax;
namespace cs = cuda::std;

namespace {

template <class T>
std::vector<T> random_values(std::size_t count, int least, int most) {
  std::mt19937 random(static_cast<unsigned>(count + most));
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(std::uniform_int_distribution(least, most)(random));
  return values;
}

template <int Lanes = 0, class F, class A, class B>
void check_like_scalars(const F& f, const std::vector<A>& a, const std::vector<B>& b) {
  std::vector<decltype(f(a[0], b[0]))> expected(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) expected[i] = f(a[i], b[i]);
  CHECK(mx::vmap(mx::lanewise<Lanes>(f))(a, b).to_vector() == expected);
}

struct add_shifted {
  template <class In, class Out>
  MESHAX_HOST_DEVICE void operator()(In in, Out row) const {
    for (int j = 1; j < in.extent(0); ++j) row(j) += in(j - 1);
  }
};

}  // namespace

TEST_CASE("a lanewise function gets packs, with one lane only for the last few elements") {
  const auto lanes_seen = mx::vmap(mx::lanewise([]<class T>(T /*value*/) { return int{sizeof(T)} / 4; }));
  const std::vector<float> values(1003);
  const std::vector<int> seen = lanes_seen(values).to_vector();
  CHECK(seen.front() == mx::explain(lanes_seen, values).lanes);
  CHECK(seen[991] >= 4);
  CHECK(seen.back() == 1);
}

TEST_CASE("packs promote, compare and convert as scalars do") {
  for (const std::size_t count : {0, 1, 15, 17, 127, 300}) {
    const auto bytes = random_values<std::int8_t>(count, -128, 127);
    const auto ints = random_values<int>(count, 1, 20);
    const auto longs = random_values<std::int64_t>(count, -1000, 1000);
    check_like_scalars<16>([](auto a, auto b) { return ((a * a - b) / b % 7 ^ ~a) + ((b << 3) >> 1 | (-a & 5)); },
                           bytes, ints);
    check_like_scalars([](auto a, auto b) { return mx::select((a > 5 && !(b < 0)) || a == 2, mx::abs(b), a - 1); },
                       ints, longs);
    check_like_scalars<8>(
        [](auto a, auto b) { return mx::cast<int>(mx::sqrt(a * 0.5) + mx::cast<double>(mx::min(a, b))); }, ints, longs);
    check_like_scalars<8>([](auto a, auto b) { return a >= b; }, ints, bytes);
    check_like_scalars<4>(
        [](auto a, auto b) {
          while (mx::any(a > 1)) {
            b += mx::select(a > 1, 1, 0);
            a /= 2;
          }
          return b;
        },
        ints, ints);
  }
}

TEST_CASE("a pack's division of integers gives JAX's results where a number's would trap") {
  const auto check = []<class T>(T lowest) {
    constexpr auto all_bits = static_cast<T>(-1);
    std::vector<T> a;
    std::vector<T> b;
    std::vector<T> quotients;
    std::vector<T> rests;
    for (int round = 0; round < 7; ++round) {
      a.insert(a.end(), {7, lowest, 7});
      b.insert(b.end(), {2, all_bits, 0});
      quotients.insert(quotients.end(), {3, lowest, all_bits});
      rests.insert(rests.end(), {1, 0, 7});
    }
    CHECK(mx::vmap(mx::lanewise<8>([](auto x, auto y) { return x / y; }))(a, b).to_vector() == quotients);
    CHECK(mx::vmap(mx::lanewise<8>([](auto x, auto y) { return x %= y; }))(a, b).to_vector() == rests);
  };
  check(std::numeric_limits<std::int64_t>::lowest());
  check(0U);
}

TEST_CASE("min and max are NaN if either side is") {
  const auto count_nans = [](auto v) {
    const auto is_nan = [](auto x) { return mx::select(x < 9.F, 0, 1); };
    const decltype(v) zero = 0;
    return is_nan(mx::max(0.F, v)) + is_nan(mx::max(v, 0.F)) + is_nan(mx::min(zero, v)) + is_nan(mx::min(v, zero)) +
           is_nan(mx::max(zero, NAN));
  };
  CHECK(count_nans(NAN) == 5);
  CHECK(count_nans(1.F) == 1);
  CHECK(mx::vmap(mx::lanewise<4>(count_nans))(std::vector<float>{1, NAN, -1, NAN, NAN}).to_vector() ==
        std::vector{1, 5, 1, 5, 5});
}

TEST_CASE("a number becomes a bool by being nonzero, in a pack too") {
  std::array<int, 20> values{};
  std::array<bool, 20> expected{};
  for (int i = 0; i < 20; ++i) {
    values[i] = 128 * i;
    expected[i] = i % 4 >= 2;
  }
  const auto check = [&](auto f) {
    std::array<bool, 20> flags{};
    mx::vmap(mx::lanewise<8>(f))(values, mx::into(flags));
    CHECK(flags == expected);
  };
  check([](auto a) { return a & 256; });
  check([](auto a, auto& flag) { flag = mx::cast<bool>((a & 256) / 1024.0); });
  check([](auto a) { return mx::select((a & 256) != 0, true, false); });
}

TEST_CASE("slices of static extents are transposed into packs and back") {
  const auto check = []<class T, std::size_t Width>(cs::array<T, Width> /*row*/) {
    const int rows = 35;
    const auto values = random_values<T>(rows * Width, -99, 99);
    auto out = random_values<T>(rows * Width, -5, 5);
    std::vector<T> expected = out;
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (i % Width != 0) expected[i] += values[i - 1];
    }
    using extents = cs::extents<int, cs::dynamic_extent, Width>;
    mx::vmap(mx::lanewise(add_shifted{}))(cs::mdspan<const T, extents>(values.data(), rows),
                                          mx::into(cs::mdspan<T, extents>(out.data(), rows)));
    CHECK(out == expected);
  };
  check(cs::array<int, 3>{});
  check(cs::array<double, 19>{});
}

TEST_CASE("a long row is cut where its output is aligned, and each element still runs once") {
  const auto add_one = [](auto& total) { total += 1; };
  for (int offset = 0; offset < 16; ++offset) {
    std::vector<int> totals(5000 + offset);
    mx::vmap(add_one, {.size = 5000})(mx::into(totals.data() + offset));
    mx::vmap(mx::lanewise<16>(add_one), {.size = 5000})(mx::into(totals.data() + offset));
    CHECK(std::count(totals.begin(), totals.begin() + offset, 0) == offset);
    CHECK(std::count(totals.begin() + offset, totals.end(), 2) == 5000);
  }
}

TEST_CASE("a result too large for the cache is whole, and nothing beside it is written") {
  constexpr mx::index_t row = 301;
  constexpr mx::index_t count = 13937 * row;
  const mx::index_t offset = GENERATE(1, 6);
  std::vector<int> in(count);
  std::iota(in.begin(), in.end(), 0);
  std::vector<int> expected(count + 16, -1);
  std::iota(expected.begin() + offset, expected.begin() + offset + count, 1);
  const auto next = [](auto value) { return value + 1; };
  const auto gives_expected = [&](const auto& map, const auto& input, auto... extents) {
    std::vector<int> out(count + 16, -1);
    map(input, mx::into(mx::view<int, sizeof...(extents)>(out.data() + offset, extents...)));
    return out == expected;
  };
  CHECK(gives_expected(mx::vmap(next), in, count));
  CHECK(gives_expected(mx::vmap(mx::lanewise(next)), in, count));
  // Rows of an odd length start at every place in a cache line.
  CHECK(
      gives_expected(mx::vmap(mx::vmap(next)), mx::view<const int, 2>(in.data(), count / row, row), count / row, row));
}

TEST_CASE("slices of run-time extents give the same, whether or not they fit the stack") {
  const int length = GENERATE(5, 37, 20000);
  constexpr int batch = 70;
  const auto in = random_values<int>(std::size_t{batch} * length, -9, 9);
  auto out = random_values<int>(in.size(), -5, 5);
  auto expected = out;
  for (std::size_t i = 0; i < in.size(); ++i) expected[i] += i % length == 0 ? 0 : in[i - 1];
  mx::vmap(mx::lanewise(add_shifted{}))(mx::view<const int, 2>(in.data(), batch, length),
                                        mx::into(mx::view<int, 2>(out.data(), batch, length)));
  CHECK((out == expected));
}

TEST_CASE("exp is within 2 ulp over the whole range of float") {
  std::vector<float> values;
  for (int i = -110000; i < 95000; ++i) values.push_back(static_cast<float>(i) * 0.001F);
  const auto exp = mx::vmap(mx::lanewise<16>([](auto value) { return mx::exp(value); }));
  const auto results = exp(values);
  int wrong = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto exact = static_cast<float>(std::exp(double{values[i]}));
    const float ulp = std::nextafter(exact, INFINITY) - exact;
    wrong += results(i) == exact || std::abs(results(i) - exact) <= 2 * ulp ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(mx::exp(-INFINITY) == 0);
  CHECK(mx::exp(0.F) == 1);
  CHECK(std::isnan(exp(std::vector<float>(16, NAN))(3)));
}

TEST_CASE("nothing is allocated when the output is given") {
  const std::vector<float> table(100, 2.F);
  const std::array<int, 40> keys{};
  float out[40] = {};
  const auto look_up = mx::vmap([table](int key) { return table[key]; }, {.chunk_elements = 7});
  const long before = test::heap_allocations();
  look_up(keys, mx::into(out));
  const long after = test::heap_allocations();
  CHECK(after == before);
  CHECK(std::accumulate(out, out + 40, 0.F) == 80);
  CHECK(look_up(keys).size() == 40);
  CHECK(test::heap_allocations() > after);
}

TEST_CASE("with_result gives an empty batch its shape, for each of several results") {
  const auto split = mx::with_result(
      [](mx::view<const int, 1> row, int& head, mx::view<int, 1> tail) {
        head = row(0);
        for (int j = 1; j < row.extent(0); ++j) tail(j - 1) = row(j);
      },
      [](auto row) { return std::tuple(mx::result<int>(), mx::result<int>(row.extent(0) - 1)); });
  const std::vector values{1, 2, 3, 4, 5, 6};
  const auto [heads, tails] = mx::vmap(split)(mx::view<const int, 2>(values.data(), 2, 3));
  CHECK(heads.to_vector() == std::vector{1, 4});
  CHECK(tails.to_vector() == std::vector{2, 3, 5, 6});
  CHECK(std::get<1>(mx::vmap(split)(mx::view<const int, 2>(nullptr, 0, 9))).extent(1) == 8);
}
