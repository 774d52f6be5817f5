// The constants are JAX 0.10.2's, for key(42). tests/ports compares whole arrays with it.

#include <cmath>
#include <cstdint>
#include <vector>

#include "support/machine.hpp"

namespace test::random {

namespace rng = mx::random;
using rng::prng_key;

inline constexpr prng_key seed = rng::key(42);

static_assert(rng::key(-1) == prng_key{{0, 0xffffffff}});
static_assert(rng::key(std::int64_t{-1}) == prng_key{{0xffffffff, 0xffffffff}});
static_assert(rng::key((std::int64_t{1} << 40) + 1) == prng_key{{256, 1}});
static_assert(rng::split<3>(seed)[2] == prng_key{{2465931498, 255383827}});
static_assert(rng::fold_in(seed, -1) == prng_key{{2398536845, 3890976714}});
static_assert(rng::bits<std::uint8_t>(seed, 5) == 216);
static_assert(rng::bits<std::uint16_t>(seed, 5) == 20184);
static_assert(rng::bits(seed, 5) == 2516274904);
static_assert(rng::bits<std::uint64_t>(seed, 5) == 11878554724538143822U);

struct every_type {
  static auto result(auto /*key*/) { return mx::result<double>(4, 3); }

  template <class T>
  MESHAX_HOST_DEVICE static void sample(prng_key key, mx::view<double, 2> out, int row) {
    out(row, 0) = rng::uniform<T>(key, 5);
    out(row, 1) = rng::uniform<T>(key, 5, -0.3, 1.4);
    out(row, 2) = rng::normal<T>(key, 5);
  }

  MESHAX_HOST_DEVICE void operator()(prng_key key, mx::view<double, 2> out) const {
    sample<mx::half>(key, out, 0);
    sample<mx::bfloat16>(key, out, 1);
    sample<float>(key, out, 2);
    sample<double>(key, out, 3);
  }
};

SUITE_CASE("an element function draws JAX's numbers of every type") {
  const double expected[4][4] = {{0x1.3bp-2, 0x1.c88p-3, -0.501953125, 0},  // the last is normal's tolerance
                                 {0x1.bp-1, 0x1.24p0, 1.015625, 0},
                                 {0x1.2bf69cp-1, 0x1.64567p-1, 0.21692314743995667, 1e-7},
                                 {0x1.49b2352c6244ap-1, 0x1.96e22731da417p-1, 0.36900430470828355, 1e-15}};
  const auto drawn = mx::to_host(mx::pmap<x>(line(2), every_type{})(std::vector{seed}));
  for (int row = 0; row < 4; ++row) {
    CAPTURE(row);
    CHECK(drawn(0, row, 0) == expected[row][0]);
    CHECK(drawn(0, row, 1) == expected[row][1]);
    CHECK(std::abs(drawn(0, row, 2) - expected[row][2]) <= expected[row][3]);
  }
}

SUITE_CASE("normal numbers are right far into the tails") {
  for (int k = 1; k <= 53; ++k) {
    CAPTURE(k);
    const double rest = std::ldexp(1.0, -k);
    CHECK(std::abs(std::erfc(mx::detail::inverse_erf(1 - rest)) / rest - 1) < 1e-13);
    if (k <= 24) CHECK(std::abs(std::erfc(-mx::detail::inverse_erf(static_cast<float>(rest - 1))) / rest - 1) < 3e-4);
  }
}

SUITE_CASE("a random array does not depend on the mesh or the spec") {
  const auto check = [](auto array) {
    rng::bits(seed, mx::into(array));
    std::vector<std::uint32_t> expected(array.size());
    for (mx::index_t i = 0; i < array.size(); ++i) expected[i] = rng::bits(seed, i);
    CHECK(values_of(array) == expected);
  };
  const auto mesh = grid(2, 2);
  check(mx::empty<std::uint32_t, mx::spec<x, mx::none, y>>(mesh, {3, 2, 5}));
  check(mx::empty<std::uint32_t, mx::spec<mx::none, mx::axes<y, x>, mx::none>>(mesh, {2, 5, 3}));
  check(mx::empty<std::uint32_t, mx::spec<mx::none, mx::none, y>>(mesh, {2, 1, 2101}));
  check(mx::empty<std::uint32_t, mx::spec<mx::ragged<x>>>(line(3), {7}, std::vector{2, 0, 5}));
  check(mx::empty<std::uint32_t, mx::spec<>>(mesh, {}));
}

SUITE_CASE("blocks, containers and strided views get the same numbers") {
  std::vector<float> expected(6);
  for (int i = 0; i < 6; ++i) expected[i] = rng::uniform(seed, i, -2, 3);

  std::vector<float> on_host(6);
  rng::uniform(seed, mx::into(on_host), -2, 3);
  CHECK(on_host == expected);

  rng::uniform(
      seed,
      mx::into(cuda::std::mdspan<float, cuda::std::dextents<int, 2>, cuda::std::layout_left>(on_host.data(), 2, 3)), -2,
      3);
  CHECK(on_host == std::vector{expected[0], expected[3], expected[1], expected[4], expected[2], expected[5]});

  const auto mesh = line(2);
  const auto replicas = [&](int stride) {
    return mx::shard_map<mx::spec<mx::none, mx::none>>([&](auto& device, auto like) {
      auto block = mx::empty_like(like);
      rng::uniform(rng::key(42 + stride * mx::axis_index<x>(device)), mx::into(block), -2, 3);
      return block;
    })(mx::zeros<float, mx::spec<mx::none, mx::none>>(mesh, {2, 3}));
  };
  CHECK(values_of(replicas(0)) == expected);
  CHECK_ERROR(values_of(replicas(1)), "is not replicated");
}

SUITE_CASE("a split of any size has the same keys") {
  const auto [first, second] = rng::split(seed);
  CHECK(rng::split(seed, 3) == std::vector{first, second, rng::fold_in(seed, 2)});
  CHECK(rng::split(seed, 0).empty());
  CHECK_ERROR(rng::split(seed, -1), "-1 keys");
}

}  // namespace test::random
