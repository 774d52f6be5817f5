// Programs of random keys.

#include <cstdint>

#include <tuple>

#include "arithmetic.hpp"
#include "port.hpp"

namespace test::ports {

PORT(products_of_random_matrices) {
  const auto mesh = mx::make_mesh<x>(devices(8));
  const auto keys = mx::random::split(mx::random::key(0), 16);
  const auto matrices = mx::pmap<x>(mesh, normal_matrix{})(keys);
  const auto times_transposed = mx::vmap<mx::in_axes<0, mx::broadcast>>(mx::vmap<mx::in_axes<mx::broadcast, 0>>(dot{}));
  return mx::to_host(mx::pmap<x>(mesh, times_transposed)(matrices, matrices));
}

PORT(sharded_initialisation) {
  const auto mesh = mx::make_mesh<x, y>(devices(4), {2, 2});
  const auto [for_weights, for_hashes] = mx::random::split(mx::random::key(7));
  const auto weights = mx::random::normal<float, spec<x, y>>(mesh, for_weights, {6, 10});
  const auto hashes = mx::random::bits<std::uint32_t, spec<none, mx::axes<y, x>>>(mesh, for_hashes, {3, 8});
  const auto biases = mx::random::uniform<float, spec<y>>(mesh, mx::random::fold_in(for_weights, 1), {10}, -0.1, 0.3);
  return {mx::to_host(weights), mx::to_host(hashes), mx::to_host(biases)};
}

PORT(dropout_on_each_device) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto input = mx::shard<spec<x>>(mesh, sample(0, 40));
  const auto dropout = mx::shard_map<spec<x>>([](auto& device, auto key, auto a) {
    const auto mine = mx::random::fold_in(key, mx::axis_index<x>(device));
    return mx::vmap(drop_half{})(mine, mx::iota(a.size()), a);
  });
  return mx::to_host(dropout(mx::random::key(3), input));
}

PORT(random_walks) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  auto keys = mx::shard<spec<x>>(mesh, mx::random::split(mx::random::key(5), 12));
  auto positions = mx::zeros<float, spec<x>>(mesh, {12});
  for (int step = 0; step < 5; ++step) std::tie(keys, positions) = mx::vmap(walk{})(keys, positions);
  return mx::to_host(positions);
}

}  // namespace test::ports
