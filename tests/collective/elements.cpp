// CUDA's vector types and a caller's own numbers, over devices, in groups and in maps.

#include <cmath>
#include <limits>
#include <tuple>
#include <type_traits>
#include <vector>

#include "support/machine.hpp"
#include "support/numbers.hpp"
#include "support/short_floats.hpp"

namespace test::numbers {

using mx::none;
using floats = std::vector<float>;
using whole = mx::spec<none>;
using each = mx::spec<x>;

SUITE_CASE("CUDA's vectors are reduced over devices part by part") {
  const auto mesh = line(2);
  const std::vector<float4> values{{1, -2, 3, 8}, {0, 0, 1, 1}, {5, -6, 1, 0}, {2, 4, 1, -1}};
  const auto [sum, mean, most, least, before, share] =
      mx::shard_map<whole, whole, whole, whole, each, each>([](auto& device, auto block) {
        return std::tuple{mx::psum<x>(device, block),
                          mx::pmean<x>(device, block),
                          mx::pmax<x>(device, block),
                          mx::pmin<x>(device, block),
                          mx::pscan<x>(device, block, mx::exclusive),
                          mx::psum_scatter<x>(device, block, mx::tiled)};
      })(mx::shard<each>(mesh, values));
  CHECK(parts_of<float>(values_of(sum)) == floats{6, -8, 4, 8, 2, 4, 2, 0});
  CHECK(parts_of<float>(values_of(mean)) == floats{3, -4, 2, 4, 1, 2, 1, 0});
  CHECK(parts_of<float>(values_of(most)) == floats{5, -2, 3, 8, 2, 4, 1, 1});
  CHECK(parts_of<float>(values_of(least)) == floats{1, -6, 1, 0, 0, 0, 1, -1});
  CHECK(parts_of<float>(values_of(before)) == floats{0, 0, 0, 0, 0, 0, 0, 0, 1, -2, 3, 8, 0, 0, 1, 1});
  CHECK(parts_of<float>(values_of(share)) == parts_of<float>(values_of(sum)));

  const auto total = mx::shard_map<whole>([](auto& device, auto block) { return mx::psum<x>(device, block); });
  constexpr int top = std::numeric_limits<int>::max();
  CHECK(parts_of<int>(values_of(total(mx::shard<each>(mesh, std::vector<int3>{{1, top, 3}, {4, top, -6}})))) ==
        std::vector{5, -2, -3});
  CHECK(parts_of<float>(values_of(total(mx::shard<each>(mesh, std::vector<cuComplex>{{1, 2}, {3, -5}})))) ==
        floats{4, -3});
}

SUITE_CASE("a caller's number is summed over devices by its own +") {
  const auto mesh = line(3);
  const int count = GENERATE(3, 1200);  // The second takes two phases.
  std::vector<moments> values;
  std::vector<moments> sums(count);
  std::vector<moments> prefixes;
  for (int i = 0; i < 3 * count; ++i) {
    values.push_back(moments::of(i));
    prefixes.push_back(sums[i % count] = sums[i % count] + values.back());
  }
  const auto [sum, share, prefix] = mx::shard_map<whole, each, each>([](auto& device, auto block) {
    return std::tuple{mx::psum<x>(device, block), mx::psum_scatter<x>(device, block, mx::tiled),
                      mx::pscan<x>(device, block)};
  })(mx::shard<each>(mesh, values));
  CHECK(values_of(sum) == sums);
  CHECK(values_of(share) == sums);
  CHECK(values_of(prefix) == prefixes);
}

SUITE_CASE("a caller's number is not mistaken for the built-in one that it resembles, also on the host") {
  const auto found = mx::shard_map<mx::spec<none>>(line(3), [](auto& device) {
    const capped mine(static_cast<float>(40 + device.id()));
    const std::vector<int> row{mx::psum<x>(device, mine).value, mx::pmax<x>(device, mine).value,
                               static_cast<int>(mx::psum<x>(device, static_cast<flags>(1 + 2 * device.id()))),
                               static_cast<int>(mx::psum<x>(device, platform_half(2.0F)))};
    return mx::pbroadcast<x>(device, mx::to_device(device, row), 0);
  })();
  CHECK(values_of(found) == std::vector{100, 42, 7, 6});
}

struct in_group {
  template <class Group>
  MESHAX_HOST_DEVICE cuda::std::tuple<int, float4, float4, moments, int> operator()(Group group, int /*item*/) const {
    const auto rank = static_cast<float>(group.rank());
    const float4 mine{1, rank, -rank, 0.5F};
    return {group.size(), mx::psum(group, mine), mx::pmin(group, mine), mx::psum(group, moments::of(group.rank() + 1)),
            mx::psum(group, capped(3)).value};
  }
};

SUITE_CASE("a group reduces vectors and a caller's numbers") {
  const auto [sizes, sum, least, own, limited] = mx::pmap<x>(line(1), mx::cooperative<64>(in_group{}))(iota<int>(1));
  const int size = values_of(sizes)[0];
  const auto n = static_cast<float>(size);
  CHECK(parts_of<float>(values_of(sum)) == floats{n, n * (n - 1) / 2, -n * (n - 1) / 2, n / 2});
  CHECK(parts_of<float>(values_of(least)) == floats{1, 0, 1 - n, 0.5F});
  moments expected{};
  for (int i = 1; i <= size; ++i) expected = expected + moments::of(i);
  CHECK(values_of(own) == std::vector{expected});
  CHECK(values_of(limited) == std::vector{size == 1 ? 3 : 100});
}

struct item : mx::axis<"item"> {};
using all_items = mx::in_names<mx::named<item>>;
using no_item = mx::named<>;

SUITE_CASE("vectors and a caller's numbers are reduced over a named axis") {
  constexpr int count = 301;
  const auto mesh = line(2);
  std::vector<float4> vectors(count);
  std::vector<capped> numbers(count, capped(0));
  for (int i = 0; i < count; ++i) vectors[i] = {1, static_cast<float>(i), static_cast<float>(-1 - i), 0.5F};
  numbers[1] = numbers[count - 1] = capped(70);
  const auto [sum, mean, most, prefix] = mx::xmap<all_items, mx::out_names<no_item, no_item, no_item, mx::named<item>>>(
      [](auto v) { return std::tuple{mx::psum<item>(v), mx::pmean<item>(v), mx::pmax<item>(v), mx::pscan<item>(v)}; },
      mx::on_mesh<item, x>{})(mx::shard<each>(mesh, vectors));
  CHECK(parts_of<float>(values_of(sum)) == floats{301, 45150, -45451, 150.5F});
  CHECK(parts_of<float>(values_of(mean)) == floats{1, 150, -151, 0.5F});
  CHECK(parts_of<float>(values_of(most)) == floats{1, 300, -1, 0.5F});
  CHECK(parts_of<float>(std::vector{values_of(prefix)[200]}) == floats{201, 20100, -20301, 100.5F});
  const auto total = mx::xmap<all_items, mx::out_names<no_item>>([](auto v) { return mx::psum<item>(v); });
  CHECK(values_of(total(mx::shard<each>(mesh, numbers)))[0].value == 100);
}

struct clamp_between {
  template <class T>
  MESHAX_HOST_DEVICE T operator()(T value, T low, T high) const {
    return mx::min(mx::max(value, low), high);
  }
};

SUITE_CASE("min, max and select take 16-bit floats and vectors") {
  const platform_half one(1.0F);
  const platform_bfloat16 two(2.0F);
  static_assert(std::is_same_v<decltype(mx::max(one, 0)), platform_half>);
  static_assert(std::is_same_v<decltype(mx::min(one, two)), float>);
  static_assert(std::is_same_v<decltype(mx::select(true, 0.5, two)), double>);
  CHECK(static_cast<float>(mx::max(3, two)) == 3);
  CHECK(mx::min(one, 1.0001F) == 1);
  CHECK(mx::min(two, 1.0001F) == 1.0001F);
  CHECK(static_cast<float>(mx::select(false, 0, one)) == 1);

  const auto mesh = line(2);
  const std::vector values{platform_half(-3.0F), platform_half(0.5F), platform_half(7.0F), platform_half(NAN)};
  const auto clamp = mx::vmap(clamp_between{});
  const floats clamped = as_floats(values_of(clamp(mx::shard<each>(mesh, values), platform_half(-1.0F), one)));
  CHECK(floats(clamped.begin(), clamped.begin() + 3) == floats{-1, 0.5F, 1});
  CHECK(std::isnan(clamped[3]));
  const auto vectors = mx::shard<each>(mesh, std::vector<int3>{{-5, 5, 0}, {9, -9, 9}});
  CHECK(parts_of<int>(values_of(clamp(vectors, int3{-1, -2, -3}, int3{1, 2, 3}))) == std::vector{-1, 2, 0, 1, -2, 3});
}

#ifdef MESHAX_TEST_GPU

/// Added one at a time to `big`, the ones would be lost.
template <class Pair, class Devices>
void check_pairs(const Devices& all, float big) {
  const std::vector<Pair> values{{big, -1.0F}, {1.0F, 4.0F}, {1.0F, 0.0F}};
  const auto [sum, most, prefix] = mx::shard_map<whole, whole, each>([](auto& device, auto block) {
    return std::tuple{mx::psum<x>(device, block), mx::pmax<x>(device, block), mx::pscan<x>(device, block)};
  })(mx::shard<each>(mx::make_mesh<x>(all), values));
  CHECK(parts_of<float>(values_of(sum)) == floats{big + 2, 3});
  CHECK(parts_of<float>(values_of(most)) == floats{big, 4});
  CHECK(parts_of<float>(values_of(prefix)) == floats{big, -1, big, 3, big + 2, 3});
}

SUITE_CASE("pairs of 16-bit floats are summed as floats") {
  check_pairs<__half2>(devices(3), 2048);
  check_pairs<__nv_bfloat162>(devices(3), 256);
  check_pairs<__half2>(mx::cpu::devices(3), 2048);
}

SUITE_CASE("pairs of halves are reduced over a named axis as floats, also within a block") {
  std::vector<__half2> values(6000, __half2(1.0F, -2.0F));
  const auto [sum, mean, least] = mx::shard_map<mx::spec<>, mx::spec<>, mx::spec<>>([](auto& device, auto block) {
    return mx::xmap<all_items, mx::out_names<no_item, no_item, no_item>>([](auto v) {
      return std::tuple{mx::psum<item, x>(v), mx::pmean<item, x>(v),
                        mx::pmin<item, x>(mx::max(v, __half2(0.0F, 0.0F)))};
    })(device, block);
  })(mx::shard<each>(line(2), values));
  CHECK(parts_of<float>(values_of(sum)) == floats{6000, -12000});
  CHECK(parts_of<float>(values_of(mean)) == floats{1, -2});
  CHECK(parts_of<float>(values_of(least)) == floats{1, 0});
}

struct sum_of_row {
  template <class Group, class Row>
  MESHAX_HOST_DEVICE __half2 operator()(Group group, Row row) const {
    return mx::psum(group, __half2(row(group.rank())));
  }
};

SUITE_CASE("maps and groups take pairs of halves") {
  const auto mesh = line(1);
  std::vector<__half2> values(64, __half2(1.0F, -3.0F));
  values[0] = values[32] = __half2(2049.0F, 1.0F);
  const auto clamped =
      mx::vmap(clamp_between{})(mx::shard<each>(mesh, values), __half2(2.0F, -2.0F), __half2(8.0F, 0.0F));
  floats expected;
  for (int i = 0; i < 64; ++i) expected.insert(expected.end(), {i % 32 == 0 ? 8.0F : 2.0F, i % 32 == 0 ? 0.0F : -2.0F});
  CHECK(parts_of<float>(values_of(clamped)) == expected);
  const auto sums = mx::pmap<x>(mesh, mx::cooperative<32>(sum_of_row{}))(matrix(values, 2, 32));
  CHECK(parts_of<float>(values_of(sums)) == floats{2080, -92, 2080, -92});
}

#endif

}  // namespace test::numbers
