// The passages of docs/trees.md.

#include <tuple>
#include <vector>

#include <meshax/meshax.hpp>

#include "support/catch.hpp"

// [layer]
#include <boost/hana/define_struct.hpp>

template <class W, class B>
struct layer {
  BOOST_HANA_DEFINE_STRUCT(layer, (W, w), (B, b));
};
// [layer]

namespace trees_page {

namespace mx = meshax;

struct data : mx::axis<"data"> {};

struct descend {
  float operator()(float weight, float gradient) const { return weight - gradient / 2; }
};

// [elements]
struct turn {
  MESHAX_HOST_DEVICE layer<float, float> operator()(layer<mx::view<const float, 1>, float> unit) const {
    return {unit.b, unit.w(0)};
  }
};
// [elements]

TEST_CASE("a step on a tree of parameters") {
  const auto mesh = mx::make_mesh<data>(mx::cpu::devices(2));
  const int depth = 3;
  const auto batch = mx::shard<mx::spec<data>>(mesh, std::vector<float>{2, 6});
  // Every gradient is the device's sample.
  const auto backward = [](const auto& layers, auto x) {
    const auto spread = [&](auto leaf) {
      const auto sample = [](float /*weight*/, mx::view<const float, 1> all) { return all(0); };
      auto flat = mx::vmap<mx::in_axes<0, mx::broadcast>>(sample)(leaf.reshaped(leaf.size()), x);
      if constexpr (decltype(leaf)::rank == 2) {
        return flat.reshaped(leaf.extent(0), leaf.extent(1));
      } else {
        return flat;
      }
    };
    return mx::tree_map(spread, layers);
  };

  // [step]
  using host_layer = layer<mx::host_array<float, 2>, mx::host_array<float, 1>>;
  const std::vector host(depth, host_layer{mx::host_array<float, 2>(4, 4), mx::host_array<float, 1>(4)});
  auto params = mx::shard<mx::spec<>>(mesh, host);  // a vector of layers of replicated arrays

  const auto grads = mx::shard_map<decltype(params)>([&](auto& device, const auto& layers, auto x) {
    return mx::pmean<data>(device, backward(layers, x));  // layers[k].w is a block
  })(params, batch);

  for (int k = 0; k < depth; ++k) params[k].w = mx::vmap(mx::vmap(descend{}))(params[k].w, grads[k].w);
  // [step]
  CHECK(mx::to_host(params)[2].w(3, 3) == -2);

  // [map]
  const auto sizes = mx::tree_map([](const auto& array) { return array.size(); }, params);  // sizes[k].w is 16
  // [map]
  CHECK(sizes[1].w == 16);
  CHECK(mx::to_host(mx::vmap(turn{})(params[0])).b(1) == -2);
}

}  // namespace trees_page
