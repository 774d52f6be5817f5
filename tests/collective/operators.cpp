// A sum, a minimum and a maximum mean the same over a group's threads and over a logical axis as over devices.

#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "support/machine.hpp"
#include "support/short_floats.hpp"

namespace test::operators {

struct item : mx::axis<"item"> {};

/// Has no other operator.
struct ranked {
  int rank;
  MESHAX_HOST_DEVICE bool operator<(ranked other) const { return rank < other.rank; }
};

/// The thread at `place` brings the odd value. A CPU's one thread is at every place.
struct reduce_in_group {
  template <class Group>
  MESHAX_HOST_DEVICE cuda::std::tuple<float, float, int, int> operator()(Group group, int place) const {
    constexpr int most = cuda::std::numeric_limits<int>::max();
    const bool odd = group.rank() == place % group.size();
    const float value = odd ? cuda::std::numeric_limits<float>::quiet_NaN() : static_cast<float>(group.rank());
    // An even number of times the largest int wraps to minus that number.
    const int wrapped = group.size() == 1 ? -1 : mx::psum(group, most) / group.size();
    return {mx::pmax(group, value), mx::pmin(group, value), wrapped, mx::pmax(group, ranked{odd ? 7 : -3}).rank};
  }
};

SUITE_CASE("in a group, a NaN wins from every place, integers wrap, and a struct needs only <") {
  const auto [most, least, wrapped, ranks] =
      mx::pmap<x>(line(1), mx::cooperative<64>(reduce_in_group{}))(iota<int>(64));
  for (const float result : values_of(most)) CHECK(std::isnan(result));
  for (const float result : values_of(least)) CHECK(std::isnan(result));
  CHECK(values_of(wrapped) == std::vector(64, -1));
  CHECK(values_of(ranks) == std::vector(64, 7));
}

struct sum_in_group {
  template <class Group>
  MESHAX_HOST_DEVICE cuda::std::tuple<int, int, float> operator()(Group group, int /*item*/) const {
    // Added one at a time to 256, the halves would all be lost.
    const platform_bfloat16 value(group.rank() == 0 ? 256.0F : group.rank() % 32 == 0 ? 0.5F : 0.0F);
    return {group.size(), mx::psum(group, true), static_cast<float>(mx::psum(group, value))};
  }
};

SUITE_CASE("in a group, bools are counted and 16-bit floats are rounded once") {
  const auto [sizes, counted, sums] = mx::pmap<x>(line(1), mx::cooperative<160>(sum_in_group{}))(iota<int>(1));
  CHECK(values_of(counted) == values_of(sizes));
  CHECK(values_of(sums) == std::vector{platform::on_host ? 256.0F : 258.0F});
}

SUITE_CASE("16-bit floats reduce over a logical axis as floats") {
  // The sum is beyond the largest half, and the maximum is below zero.
  std::vector<platform_half> values(3000, platform_half(-1.0F));
  values[1] = values[2] = platform_half(-60000.0F);
  values[3] = values[4] = platform_half(-0.5F);
  const auto body = [](auto v) { return std::tuple{mx::pmax<item>(v), mx::pmean<item>(v)}; };
  const auto [most, mean] = mx::xmap<mx::in_names<mx::named<item>>, mx::out_names<mx::named<>, mx::named<>>>(body)(
      mx::shard<mx::spec<x>>(line(2), values));
  CHECK(as_floats(values_of(most)) == std::vector{-0.5F});
  CHECK(std::abs(as_floats(values_of(mean))[0] + 41) < 0.01F);
}

}  // namespace test::operators
