#include <algorithm>
#include <cfenv>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include <cuda/std/complex>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "support/machine.hpp"
#include "support/short_floats.hpp"

namespace test::reductions {

using by_x = mx::spec<x>;
using everywhere = mx::spec<mx::none>;

SUITE_CASE("ones on four devices, summed twice, are 16") {
  const auto total = mx::shard_map<everywhere>([](auto& device, auto ones) {
    return mx::psum<x>(device, mx::psum<x>(device, ones));
  })(mx::shard<by_x>(line(4), std::vector(4, 1.0F)));
  CHECK(values_of(total) == std::vector{16.0F});
}

/// Each device's own copy of the result, so that every replica is checked.
template <class T, class Collective>
auto on_each(const line_mesh& mesh, const std::vector<T>& values, const Collective& collective) {
  return values_of(mx::shard_map<by_x>(collective)(mx::shard<by_x>(mesh, values)));
}

const auto sum = [](auto& device, auto block) { return mx::psum<x>(device, block); };
const auto mean = [](auto& device, auto block) { return mx::pmean<x>(device, block); };
const auto largest = [](auto& device, auto block) { return mx::pmax<x>(device, block); };
const auto smallest = [](auto& device, auto block) { return mx::pmin<x>(device, block); };

template <class T>
void check_floats(const line_mesh& mesh) {
  std::vector<T> values{T(1.0F), T(-2.0F), T(3.0F), T(4.0F)};
  CHECK(as_floats(on_each(mesh, values, mean)) == std::vector(4, 1.5F));
  CHECK(as_floats(on_each(mesh, values, largest)) == std::vector(4, 4.0F));
  for (int at = 0; at < 4; ++at) {
    std::vector<T> with_nan = values;
    with_nan[at] = T(std::numeric_limits<float>::quiet_NaN());
    for (const float result : as_floats(on_each(mesh, with_nan, largest))) CHECK(std::isnan(result));
    for (const float result : as_floats(on_each(mesh, with_nan, smallest))) CHECK(std::isnan(result));
  }
}

SUITE_CASE("floats of every size reduce, and a NaN wins the maximum and the minimum") {
  const auto mesh = line(4);
  check_floats<float>(mesh);
  check_floats<double>(mesh);
  check_floats<platform_half>(mesh);
  check_floats<platform_bfloat16>(mesh);
}

SUITE_CASE("integers wrap, their mean is a float, and complex numbers sum") {
  const auto mesh = line(3);
  CHECK(on_each(mesh, std::vector<std::int8_t>{100, 100, 1}, sum) == std::vector<std::int8_t>(3, -55));
  CHECK(on_each(mesh, std::vector<std::int16_t>{-300, 7, 1}, sum) == std::vector<std::int16_t>(3, -292));
  CHECK(on_each(mesh, std::vector<std::uint64_t>{1, ~0ULL, 5}, largest) == std::vector<std::uint64_t>(3, ~0ULL));
  CHECK(on_each(mesh, std::vector{4, -9, 2}, smallest) == std::vector(3, -9));
  CHECK(on_each(mesh, std::vector{1, 1, 2}, mean) == std::vector(3, 4.0F / 3));
  using complex = std::complex<double>;
  CHECK(on_each(mesh, std::vector<complex>{{1, 2}, {3, -5}, {2, 0}}, mean) == std::vector(3, complex(2, -1)));
}

SUITE_CASE("a mean of integers does not wrap") {
  const auto mesh = line(2);
  CHECK(on_each(mesh, std::vector{1'700'000'000, 1'800'000'000}, mean) == std::vector(2, 1.75e9F));
  CHECK(on_each(mesh, std::vector<std::uint8_t>{200, 220}, mean) == std::vector(2, 210.0F));
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  CHECK(on_each(mesh, std::vector{most, most - 3, most, -most}, mean) == std::vector{0x1p63, -1.5, 0x1p63, -1.5});
  CHECK(on_each(mesh, std::vector<std::uint64_t>(2, ~0ULL), mean) == std::vector(2, 0x1p64));
  // Enough to be cut into a part for each device.
  CHECK((on_each(line(3), std::vector(3 * std::size_t{50'001}, std::uint8_t{200}), mean) ==
         std::vector(3 * std::size_t{50'001}, 200.0F)));
}

const auto prefix = [](auto& device, auto block) { return mx::pscan<x>(device, block); };
const auto scattered = [](auto& device, auto block) { return mx::psum_scatter<x>(device, block, mx::tiled); };

SUITE_CASE("sums, scans and means of 16-bit floats are rounded once") {
  const auto mesh = line(7);
  // From 256 on, a bfloat16 is even.
  std::vector<platform_bfloat16> values(7, platform_bfloat16(1.0F));
  values[0] = platform_bfloat16(256.0F);
  CHECK(as_floats(on_each(mesh, values, sum)) == std::vector(7, 262.0F));
  CHECK(as_floats(on_each(mesh, values, prefix)) == std::vector<float>{256, 256, 258, 260, 260, 260, 262});
  CHECK(as_floats(on_each(mesh, values, [](auto& device, auto block) {
          return mx::pscan<x>(device, block, mx::exclusive, mx::async).wait();
        })) == std::vector<float>{0, 256, 256, 258, 260, 260, 260});
  values.assign(49, platform_bfloat16(1.0F));
  std::fill_n(values.begin(), 7, platform_bfloat16(256.0F));
  CHECK(as_floats(on_each(mesh, values, scattered)) == std::vector(7, 262.0F));
  CHECK(as_floats(on_each(mesh, std::vector(7, platform_half(60000.0F)), mean)) == std::vector(7, 60000.0F));
}

SUITE_CASE("sums of bools count them") {
  const bool flags[] = {true, false, true, true, false, true};
  const auto array = mx::shard<by_x>(line(2), mx::view<const bool, 1>(flags, 6));
  CHECK(values_of(mx::shard_map<by_x>(sum)(array)) == std::vector{2, 0, 2, 2, 0, 2});
  CHECK(values_of(mx::shard_map<by_x>(prefix)(array)) == std::vector{1, 0, 1, 2, 0, 2});
  CHECK(values_of(mx::shard_map<by_x>(mean)(array)) == std::vector<float>{1, 0, 1, 1, 0, 1});
}

#ifndef MESHAX_TEST_GPU

SUITE_CASE("a sum over hundreds of devices goes in blocks") {
  if (under_mpi()) return;
  constexpr std::size_t devices = 400;
  // A tile, and some left over. One after another, they come to 40.00015.
  for (const float total : on_each(line(devices), std::vector(devices * 67, 0.1F), sum))
    REQUIRE(std::abs(total - 40) < 3e-5F);
}

/// Puts the thread's floating-point modes back.
struct modes_guard {
  std::fenv_t before{};
  modes_guard() { std::fegetenv(&before); }
  modes_guard(const modes_guard&) = delete;
  modes_guard& operator=(const modes_guard&) = delete;
  ~modes_guard() { std::fesetenv(&before); }
};

SUITE_CASE("replicas agree when the caller's floating-point modes change after the mesh is made") {
  const auto mesh = line(2);
  const auto sums_after = [&](const std::vector<float>& values, void (*change)()) {
    const modes_guard guard;
    if (local_ids(mesh).front() == 0) change();
    return on_each(mesh, values, sum);
  };
  // Processes need not have the same modes, so they add in the standard ones.
  const bool follows = local_ids(mesh).size() == 2;
  CHECK(sums_after({1, 1e-10F}, [] { std::fesetround(FE_UPWARD); }) == std::vector(2, follows ? 1 + 0x1p-23F : 1));
#ifdef __SSE__
  CHECK(sums_after({1e-39F, 1e-39F}, [] { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }) ==
        std::vector(2, follows ? 0 : 2 * 1e-39F));
#endif
  CHECK(on_each(mesh, std::vector{1e-39F, 1e-39F}, sum) == std::vector(2, 2 * 1e-39F));
}

#endif

SUITE_CASE("other names for a type reduce as it does") {
  const auto mesh = line(3);
  constexpr long long most = std::numeric_limits<long long>::max();
  CHECK(on_each(mesh, std::vector{most, 1LL, 2LL}, sum) == std::vector(3, -most + 1));
  const std::vector letters{'a', '\xff', 'c'};
  CHECK(on_each(mesh, letters, smallest) == std::vector(3, std::ranges::min(letters)));
  using complex = cuda::std::complex<float>;
  CHECK((on_each(mesh, std::vector<complex>{{1, 2}, {3, -5}, {2, 0}}, sum) == std::vector(3, complex(6, -3))));

  const bool flags[] = {false, true, false};
  const auto any = mx::to_host(mx::shard_map<by_x>(largest)(mx::shard<by_x>(mesh, mx::view<const bool, 1>(flags, 3))));
  CHECK(any.to_vector() == std::vector(3, true));
}

SUITE_CASE("every replica of a float sum has the same bits, which on a CPU are those of a serial sum") {
  for (const int n : counts({1, 2, 3, 5})) {
    const auto mesh = line(n);
    for (const int count : {0, 1, 70, 20011}) {
      std::mt19937 random(count);
      std::vector<float> values(std::size_t{1} * n * count);
      std::ranges::generate(values, [&] {
        return std::ldexp(static_cast<float>(random() % 20001) - 10000, static_cast<int>(random() % 20) - 20);
      });
      const std::vector<float> sums = on_each(mesh, values, sum);
      std::vector<float> serial(values.begin(), values.begin() + count);
      for (std::size_t i = count; i < values.size(); ++i) serial[i % count] += values[i];
      bool same = true;
      float worst = 0;
      for (std::size_t i = 0; i < sums.size(); ++i) {
        same = same && sums[i] == sums[i % count];
        worst = std::max(worst, std::abs(sums[i] - serial[i % count]));
      }
      CAPTURE(n, count);
      CHECK(sums.size() == values.size());
      CHECK(same);
      CHECK(worst <= (platform::on_host ? 0.0F : 0.01F));
    }
  }
}

/// Decimal digits written one after another: associative, and not commutative.
struct digits {
  int value, scale;
  friend bool operator==(const digits&, const digits&) = default;
};

struct write_after {
  MESHAX_HOST_DEVICE digits operator()(digits a, digits b) const {
    return {a.value * b.scale + b.value, a.scale * b.scale};
  }
};

SUITE_CASE("a caller's operator is applied in the devices' order") {
  const auto mesh = line(5);
  const std::vector<digits> values{{1, 10}, {2, 10}, {3, 10}, {4, 10}, {5, 10}};
  CHECK((on_each(mesh, values, [](auto& device, auto block) { return mx::preduce<x>(device, block, write_after{}); }) ==
         std::vector(5, digits{12345, 100000})));
  CHECK((on_each(mesh, values, [](auto& device, auto block) { return mx::pscan<x>(device, block, write_after{}); }) ==
         std::vector<digits>{{1, 10}, {12, 100}, {123, 1000}, {1234, 10000}, {12345, 100000}}));
}

SUITE_CASE("prefix sums include or exclude the device's own block") {
  for (const int n : counts({1, 2, 3, 4, 7})) {
    const auto mesh = line(n);
    std::vector<int> inclusive(n);
    std::vector<int> exclusive(n);
    for (int i = 0; i < n; ++i) {
      inclusive[i] = (i + 1) * (i + 2) / 2;
      exclusive[i] = i * (i + 1) / 2;
    }
    CHECK(on_each(mesh, iota<int>(n, 1), [](auto& device, auto block) { return mx::pscan<x>(device, block); }) ==
          inclusive);
    CHECK(on_each(mesh, iota<int>(n, 1),
                  [](auto& device, auto block) { return mx::pscan<x>(device, block, mx::exclusive); }) == exclusive);
  }
}

SUITE_CASE("index groups reduce apart, and the result still varies") {
  const auto mesh = line(4);
  const auto within = [&](const mx::index_groups& groups) {
    return on_each(mesh, iota<int>(4, 1), [&](auto& device, auto block) {
      auto total = mx::psum<x>(device, block, groups);
      static_assert(std::is_same_v<typename decltype(total)::varying_type, mx::axes<x>>);
      return total;
    });
  };
  CHECK(within({{{3, 0}, {1, 2}}}) == std::vector{5, 5, 5, 5});
  CHECK(within({{{0, 1, 3}, {2}}}) == std::vector{7, 7, 3, 7});
  CHECK_ERROR(within({{{0, 1}, {2}}}), "leaves out index 3");
  CHECK_ERROR(within({{{0, 1}, {1, 2, 3}}}), "index 1 twice");
  CHECK_ERROR(within({{{0, 1}, {2, 4}}}), "index 4 of 4");
}

SUITE_CASE("collectives overlap each other, and write in place") {
  for (const int n : {2, 4}) {
    constexpr int count = 30000;
    const auto results = on_each(line(n), std::vector(std::size_t{1} * n * count, 1), [](auto& device, auto ones) {
      auto first = mx::psum<x>(device, ones, mx::async);
      auto second = mx::pscan<x>(device, ones, mx::async);
      auto scanned = second.wait();
      mx::pmax<x>(device, scanned, mx::into(scanned));
      mx::psum<x>(device, first.wait().rows(0, 1), mx::into(scanned.rows(0, 1)));
      return scanned;
    });
    std::vector<int> expected(results.size(), n);
    for (int i = 0; i < n; ++i) expected[std::size_t{1} * i * count] = n * n;
    CHECK((results == expected));
  }
}

SUITE_CASE("16-bit floats round to nearest, ties to even") {
  int wrong = 0;
  for (std::uint16_t bits = 0; bits < 0x7c00; ++bits) {
    mx::half low;
    low.bits = bits;
    const int exponent = std::max(bits >> 10, 1) - 25;
    const float step = std::ldexp(1.0F, exponent);
    const float value = std::ldexp(static_cast<float>(bits < 0x400 ? bits : (bits & 0x3ff) + 0x400), exponent);
    wrong += low != value || mx::half(-value).bits != (bits | 0x8000) || mx::half(value + step * 0.49F).bits != bits ||
             mx::half(value + step * 0.51F).bits != bits + 1 || mx::half(value + step / 2).bits != bits + bits % 2;
  }
  CHECK(wrong == 0);
  CHECK(std::isinf(static_cast<float>(mx::half(1e9F))));
  CHECK(mx::bfloat16(1.0F + 0x1p-8F).bits == 0x3f80);
  CHECK(mx::bfloat16(1.0F + 0x3p-8F).bits == 0x3f82);
}

}  // namespace test::reductions
