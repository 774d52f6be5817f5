// Models of run-time depth, with the backward pass written out. The loss is the mean squared error of 16 examples.

#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "arithmetic.hpp"
#include "port.hpp"

namespace test::ports {

PORT(data_parallel) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  auto params = mx::shard<spec<>>(mesh, sample_layers({6, 8, 5, 3}));
  const auto batch = mx::shard<spec<x>>(mesh, std::tuple(sample(0, 16, 6), sample(1, 16, 3)));
  const auto gradients = mx::shard_map<spec<>>([](auto& device, auto layers, auto examples) {
    const auto [inputs, targets] = examples;
    std::vector activations{inputs};
    for (const auto& [w, b] : layers) activations.push_back(with_row(relu_of_sum{}, matmul(activations.back(), w), b));
    auto error = each(scaled_difference{2.F / 16}, activations.back(), targets);
    auto grads = mx::tree_map([&](auto p) { return mx::empty_like(p, error); }, layers);
    for (auto k = layers.size(); k-- > 0;) {
      error = each(where_positive{}, activations[k + 1], error);
      grads[k] = {matmul(activations[k].transposed(), error), column_sums(error)};
      error = matmul(error, layers[k].first.transposed());
    }
    return mx::psum<x>(device, grads);
  });
  const auto update = [](const auto& p, const auto& g) { return each(descend{0.05F}, p, g); };
  for (int step = 0; step < 2; ++step) params = mx::tree_map(update, params, gradients(params, batch));
  return mx::to_host(params);
}

PORT(fully_sharded) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto params = mx::shard<spec<x>>(mesh, sample_layers({8, 12, 8, 8, 4}));
  const auto batch = mx::shard<spec<x>>(mesh, std::tuple(sample(0, 16, 8), sample(1, 16, 4)));
  const auto gradients = mx::shard_map<spec<x>>([](auto& device, auto layers, auto examples) {
    const auto [inputs, targets] = examples;
    std::vector activations{inputs};
    for (const auto& layer : layers) {
      const auto [w, b] = mx::all_gather<x>(device, layer, mx::tiled);
      activations.push_back(with_row(relu_of_sum{}, matmul(activations.back(), w), b));
    }
    auto error = each(scaled_difference{2.F / 16}, activations.back(), targets);
    auto grads = layers;
    for (auto k = layers.size(); k-- > 0;) {
      error = each(where_positive{}, activations[k + 1], error);
      grads[k] = mx::psum_scatter<x>(device, std::pair(matmul(activations[k].transposed(), error), column_sums(error)),
                                     mx::tiled);
      error = matmul(error, mx::all_gather<x>(device, layers[k].first, mx::tiled).transposed());
    }
    return grads;
  });
  return mx::to_host(gradients(params, batch));
}

PORT(fully_sharded_and_tensor_parallel) {
  const auto mesh = mx::make_mesh<x, y>(devices(4), {2, 2});
  const auto params = mx::shard<spec<mx::axes<y, x>>>(mesh, sample_layers({8, 12, 8, 4}));
  const auto batch = mx::shard<spec<x, y>>(mesh, std::tuple(sample(0, 16, 8), sample(1, 16, 4)));
  const auto gradients = mx::shard_map<spec<mx::axes<y, x>>>([](auto& device, auto layers, auto examples) {
    const auto [inputs, targets] = examples;
    std::vector activations{inputs};
    for (const auto& layer : layers) {
      const auto [w, b] = mx::all_gather<x>(device, layer, mx::tiled);
      const auto product = mx::psum_scatter<y>(device, matmul(activations.back(), w), mx::along{1}, mx::tiled);
      activations.push_back(with_row(relu_of_sum{}, product, b));
    }
    auto error = each(scaled_difference{2.F / 16}, activations.back(), targets);
    auto grads = layers;
    for (auto k = layers.size(); k-- > 0;) {
      error = each(where_positive{}, activations[k + 1], error);
      const auto whole = mx::all_gather<y>(device, error, mx::along{1}, mx::tiled);
      grads[k] = mx::psum_scatter<x>(device, std::pair(matmul(activations[k].transposed(), whole), column_sums(error)),
                                     mx::tiled);
      error = matmul(whole, mx::all_gather<x>(device, layers[k].first, mx::tiled).transposed());
    }
    return grads;
  });
  return mx::to_host(gradients(params, batch));
}

PORT(pipeline) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto stages = mx::shard<spec<x>>(mesh, std::pair(sample(0, 4, 5, 5), sample(1, 4, 5)));
  const auto microbatches = mx::shard<spec<none, none, none>>(mesh, sample(2, 6, 2, 5));
  const auto forward = mx::shard_map<spec<none, none, none>>([](auto& device, auto stage, auto inputs) {
    const int last = mx::axis_size<x>(device) - 1;
    const int me = mx::axis_index<x>(device);
    auto state = mx::zeros<float>(device, inputs.extent(1), inputs.extent(2));
    const auto outputs = mx::zeros_like(inputs, state);
    for (int tick = 0; tick < inputs.extent(0) + last; ++tick) {
      if (me == 0 && tick < inputs.extent(0)) state = mx::copy(inputs.at(0, tick));
      state = with_row(relu_of_sum{}, matmul(state, stage.first.at(0, 0)), stage.second.at(0, 0));
      if (me == last && tick >= last) mx::copy(state, mx::into(outputs.at(0, tick - last)));
      state = mx::ppermute<x>(device, state, mx::shift{1});
    }
    return mx::psum<x>(device, outputs);
  });
  return mx::to_host(forward(stages, microbatches));
}

PORT(average_of_a_dictionary) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  const auto copies = mx::shard<spec<x>>(
      mesh, std::map<std::string, mx::host_array<float, 2>>{{"scale", sample(0, 4, 3)}, {"offset", sample(1, 8, 2)}});
  const auto average = mx::shard_map<spec<>>([](auto& device, auto state) { return mx::pmean<x>(device, state); });
  return mx::to_host(average(copies));
}

PORT(map_over_a_struct) {
  const auto mesh = mx::make_mesh<x>(devices(4));
  auto particles = mx::shard<spec<x>>(mesh, particle<mx::host_array<float, 1>>{sample(0, 12), sample(1, 12)});
  for (int step = 0; step < 4; ++step) particles = mx::vmap(oscillate{})(particles, 0.1F);
  return mx::to_host(particles);
}

}  // namespace test::ports
