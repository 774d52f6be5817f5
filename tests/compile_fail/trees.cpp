#include <list>
#include <tuple>
#include <vector>

#include <boost/hana/define_struct.hpp>

#include <meshax/meshax.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};

template <class T>
struct layer {
  BOOST_HANA_DEFINE_STRUCT(layer, (T, w), (T, b));
};

struct twice {
  MESHAX_HOST_DEVICE int operator()(int value) const { return 2 * value; }
};

int main() {
  using cut = mx::spec<x>;
  const auto mesh = mx::make_mesh<x>(mx::cpu::devices(2));
  const std::vector<layer<std::vector<int>>> host(3, {{1, 2}, {3, 4}});
  const auto layers = mx::shard<cut>(mesh, host);
  const auto identity = [](auto& /*device*/, auto tree) { return tree; };
  mx::shard_map<layer<cut>>(identity)(layers);
  mx::tree_map(mx::vmap(twice{}), layers);

#ifdef FAIL_FALSE_REPLICATION  // both: meshax: the output spec claims a replication that the block lacks
  mx::shard_map<std::tuple<cut, mx::spec<mx::none>>>(identity)(layers);
#endif
#ifdef FAIL_OUTPUT_SPECS  // host: meshax: give shard_map one output spec for each block
  mx::shard_map<cut, cut, cut>(identity)(layers[0]);
#endif
#ifdef FAIL_SPECS  // host: meshax: the specs do not have the tree's structure
  mx::reshard<std::tuple<cut>>(layers);
#endif
#ifdef FAIL_NUMBER_IN_RESULT  // host: meshax: a shard_map body returns nothing, a block, or a tree of blocks alone
  mx::shard_map<cut>([](auto& /*device*/, auto tree) { return std::tuple{tree, 1}; })(layers);
#endif
#ifdef FAIL_STRUCTURES  // both: meshax: the trees differ in structure
  mx::tree_map([](int, int) {}, layer<int>{}, std::tuple{1, 2});
#endif
#ifdef FAIL_LIST  // host: meshax: this container of arrays is no tree.*std::vector
  mx::shard_map(identity)(std::list<decltype(layers[0].w)>{});
#endif
#ifdef FAIL_VECTOR_FOR_VMAP  // both: meshax: vmap takes tuples and structs of arrays.*tree_map
  mx::vmap(twice{})(layers);
#endif
#ifdef FAIL_VECTOR_FOR_PMAP  // host: meshax: pmap takes tuples and structs of arrays.*tree_map
  mx::pmap<x>(mesh, twice{})(host);
#endif
#ifdef FAIL_TREE_FOR_XMAP  // host: meshax: a map with axis names takes no container
  mx::xmap<mx::in_names<mx::named<x>>, mx::out_names<mx::named<x>>>([](auto value) { return value; })(layers);
#endif
#ifdef FAIL_TREE_FOR_ZEROS_LIKE  // host: meshax: zeros_like takes no container.*tree_map
  mx::shard_map([](auto& /*device*/, auto tree) { mx::zeros_like(tree); })(layers);
#endif
#ifdef FAIL_SUM_WITHOUT_DEVICE  // host: meshax: give the device first: psum
  mx::shard_map([](auto& /*device*/, auto tree) { mx::psum<x>(tree); })(layers);
#endif
#ifdef FAIL_NUMBER_IN_SUM  // host: meshax: a collective takes a tree whose leaves are all blocks
  mx::shard_map([](auto& device, auto tree) { mx::psum<x>(device, std::tuple{tree, 1}); })(layers);
#endif
#ifdef FAIL_UNKNOWN_MEMBER  // host: meshax: the struct has no member of that name
  mx::member<"bias">(layers[0]);
#endif
}
