// Fully sharded data parallelism, for a model whose depth is known only at run time. Each device keeps a part of the
// batch and a part of every layer. It gathers one layer at a time, and gets back only its own part of the gradient.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <utility>
#include <vector>

#include <boost/hana/define_struct.hpp>

#include <meshax/meshax.hpp>

namespace mx = meshax;

struct data : mx::axis<"data"> {};
using matrix = mx::host_array<float, 2>;
constexpr int examples = 16;

// [layer]
// The same struct holds host arrays, sharded arrays and, in a body, blocks. A vector of them is the model.
template <class W, class B>
struct layer {
  BOOST_HANA_DEFINE_STRUCT(layer, (W, w), (B, b));
};
// [layer]
using host_model = std::vector<layer<matrix, mx::host_array<float, 1>>>;

struct dot {
  MESHAX_HOST_DEVICE float operator()(auto a, auto b) const {
    float total = 0;
    for (mx::index_t k = 0; k < a.extent(0); ++k) total += a(k) * b(k);
    return total;
  }
};
struct sum {
  MESHAX_HOST_DEVICE float operator()(auto values) const {
    float total = 0;
    for (mx::index_t k = 0; k < values.extent(0); ++k) total += values(k);
    return total;
  }
};
struct neuron {
  MESHAX_HOST_DEVICE float operator()(auto x, auto w, float b) const { return mx::max(dot{}(x, w) + b, 0.F); }
};
struct loss_gradient {
  MESHAX_HOST_DEVICE float operator()(float output, float target) const { return 2 * (output - target) / examples; }
};
struct relu_gradient {
  MESHAX_HOST_DEVICE float operator()(float output, float error) const { return output > 0 ? error : 0; }
};

double serial_loss(const host_model& model, const matrix& inputs, const matrix& targets) {
  double loss = 0;
  for (int e = 0; e < examples; ++e) {
    std::vector<double> x(&inputs(e, 0), &inputs(e, 0) + inputs.extent(1));
    for (const auto& [w, b] : model) {
      std::vector<double> y(b.begin(), b.end());
      for (int j = 0; j < w.extent(1); ++j) {
        for (int i = 0; i < w.extent(0); ++i) y[j] += x[i] * w(i, j);
        y[j] = std::max(y[j], 0.0);
      }
      x = y;
    }
    for (int j = 0; j < targets.extent(1); ++j) loss += std::pow(x[j] - targets(e, j), 2) / examples;
  }
  return loss;
}

// all_gather needs blocks of one shape, so the widths divide by the number of devices.
bool run(const auto& devices, const std::vector<int>& widths) {
  host_model model;
  for (int k = 1; k < std::ssize(widths); ++k)
    model.push_back({matrix(widths[k - 1], widths[k]), mx::host_array<float, 1>(widths[k])});
  matrix host_inputs(examples, widths.front());
  matrix host_targets(examples, widths.back());
  int filled = 0;
  const auto fill = [&](auto& array) { mx::random::uniform(mx::random::key(filled++), mx::into(array), -0.5, 0.7); };
  mx::tree_map(fill, model);
  fill(host_inputs);
  fill(host_targets);

  const auto matmul = mx::vmap<mx::in_axes<0, mx::broadcast>>(mx::vmap<mx::in_axes<mx::broadcast, 1>>(dot{}));
  const auto dense =
      mx::vmap<mx::in_axes<0, mx::broadcast, mx::broadcast>>(mx::vmap<mx::in_axes<mx::broadcast, 1, 0>>(neuron{}));

  // [fsdp]
  // One spec stands for a whole tree: here it cuts the first dimension of every array.
  const auto mesh = mx::make_mesh<data>(devices);
  const auto params = mx::shard<mx::spec<data>>(mesh, model);
  const auto inputs = mx::shard<mx::spec<data, mx::none>>(mesh, host_inputs);
  const auto targets = mx::shard<mx::spec<data, mx::none>>(mesh, host_targets);

  const auto gradients = mx::shard_map<mx::spec<data>>([&](auto& device, auto layers, auto x, auto y) {
    std::vector activations{x};
    for (const auto& part : layers) {
      const auto whole = mx::all_gather<data>(device, part, mx::tiled);  // freed after this layer
      activations.push_back(dense(activations.back(), whole.w, whole.b));
    }
    auto error = mx::vmap(mx::vmap(loss_gradient{}))(activations.back(), y);
    auto grads = layers;
    for (auto k = layers.size(); k-- > 0;) {
      error = mx::vmap(mx::vmap(relu_gradient{}))(activations[k + 1], error);
      grads[k].w = mx::psum_scatter<data>(device, matmul(activations[k].transposed(), error), mx::tiled);
      grads[k].b = mx::psum_scatter<data>(device, mx::vmap(sum{})(error.transposed()), mx::tiled);
      if (k > 0) error = matmul(error, mx::all_gather<data>(device, layers[k].w, mx::tiled).transposed());
    }
    return grads;
  });
  const auto grads = gradients(params, inputs, targets);  // a vector of layers, sharded as the parameters are
  // [fsdp]
  std::cout << "a gradient of " << grads.size() << " layers, of which the first has\n"
            << mx::visualize_array_sharding(grads[0].w);

  // Nudging any parameter changes the loss as its gradient says.
  const double loss = serial_loss(model, host_inputs, host_targets);
  bool correct = true;
  const auto compare = [&](auto& array, const auto& gradient) {
    for (mx::index_t n = 0; n < array.size(); ++n) {
      float& value = array.data()[n];
      const float old = std::exchange(value, value + 1e-6F);
      const double slope = (serial_loss(model, host_inputs, host_targets) - loss) / (double{value} - old);
      correct = correct && std::abs(slope - gradient.data()[n]) < 1e-4;
      value = old;
    }
  };
  mx::tree_map(compare, model, mx::to_host(grads));
  return correct;
}

int main() {
  const bool correct =
      mx::with_devices(4, [](const auto& devices) { return run(devices, {8, 4}) && run(devices, {8, 12, 8, 4}); });
  std::cout << (correct ? "correct\n" : "WRONG\n");
  return correct ? 0 : 1;
}
