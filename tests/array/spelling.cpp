// In a template, nvcc hands a class to the host compiler as it was spelt where it was first instantiated, local
// aliases expanded. g++ takes a variable template in that spelling for a dependent name, and refuses it. So each type
// here comes out of the library first, and only then is named in a template.

#include <vector>

#include "support/machine.hpp"

namespace test::spelling {

template <int Route>
struct number {
  int value;
};

struct renumber {
  MESHAX_HOST_DEVICE number<3> operator()(int value) const { return {value}; }
};

template <int Route>
auto numbers() {
  const number<Route> host[] = {{1}, {2}};
  return mx::shard<mx::spec<x>>(line(2), mx::view<const number<Route>, 1>(host, 2));
}

inline auto gathered() {
  return mx::to_host(mx::shard_map<mx::spec<mx::none>>(
      [](auto& device, auto block) { return mx::all_gather<x>(device, block, mx::tiled); })(numbers<1>()));
}

inline auto copied() {
  return mx::shard_map<mx::spec<x>>([](auto& /*device*/, auto block) { return mx::copy(block); })(numbers<2>());
}

inline auto mapped() { return values_of(mx::pmap<x>(line(2), renumber{})(std::vector{1, 2})); }

struct i : mx::axis<"i"> {};

inline auto named() {
  return mx::to_host(
      mx::xmap<mx::in_names<mx::named<i>>, mx::out_names<mx::named<i>>>([](auto v) { return v; })(numbers<4>()));
}

template <class Unused>
int name_them() {
  const mx::host_array<number<1>, 1> first = gathered();
  const mx::sharded_array<number<2>, mx::spec<x>, line_mesh> second = copied();
  const std::vector<number<3>> third = mapped();
  const mx::host_array<number<4>, 1> fourth = named();
  return fourth(1).value + first(1).value + mx::to_host(second)(1).value + third[1].value;
}

SUITE_CASE("a template can name the types that the library has returned") { CHECK(name_them<void>() == 8); }

}  // namespace test::spelling
