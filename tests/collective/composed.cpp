// The collective of docs/extending.md.

#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include "support/machine.hpp"

namespace test::composed {

// [collective]
struct exp_below {
  MESHAX_HOST_DEVICE float operator()(float value, float top) const { return value == top ? 1 : mx::exp(value - top); }
};

struct log_above {
  MESHAX_HOST_DEVICE float operator()(float sum, float top) const { return top + mx::log(sum); }
};

/// log(sum(exp(values))) over the devices along `Over`, for each element of a block of rank 1, without overflow.
template <mx::axis_selection... Over, mx::device_mesh Mesh, mx::device_block Block>
auto plogsumexp(const mx::device<Mesh>& device, const Block& values) {
  const auto top = mx::pmax<Over...>(device, values);
  const auto sum = mx::psum<Over...>(device, mx::vmap(exp_below{})(values, top));
  return mx::vmap(log_above{})(sum, top);
}
// [collective]

SUITE_CASE("a collective composed of others varies only along the remaining axes") {
  constexpr float never = -std::numeric_limits<float>::infinity();
  const std::vector<float> values{1000, 0, never, -3, 1000, 2, never, never};
  const auto logits = mx::shard<mx::spec<mx::axes<x, y>>>(grid(2, 2), values);

  // [call]
  const auto totals = mx::shard_map<mx::spec<y>>([](auto& device, auto block) {
    auto total = plogsumexp<x>(device, block);  // The block varies along x and y.
    static_assert(std::is_same_v<typename decltype(total)::varying_type, mx::axes<y>>);
    return total;
  })(logits);
  // [call]

  const std::vector<float> found = values_of(totals);
  REQUIRE(found.size() == 4);
  CHECK(std::abs(found[0] - (1000 + std::log(2.0))) < 1e-3);
  CHECK(std::abs(found[1] - std::log(1 + std::exp(2.0))) < 1e-5);
  CHECK(found[2] == never);
  CHECK(found[3] == -3);
}

}  // namespace test::composed
