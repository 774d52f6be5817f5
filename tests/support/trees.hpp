#pragma once

// Structs for the tests of trees.

#include <vector>

#include <boost/hana/define_struct.hpp>

#include "support/machine.hpp"

namespace test {

template <class W, class B>
struct dense_layer {
  BOOST_HANA_DEFINE_STRUCT(dense_layer, (W, w), (B, b));
};

template <class W, class B>
struct network {
  using layer = dense_layer<W, B>;
  BOOST_HANA_DEFINE_STRUCT(network, (std::vector<layer>, layers), (B, scale));
};

template <class Spec>
using ints = mx::sharded_array<int, Spec, line_mesh>;
using layer_specs = dense_layer<mx::spec<x, mx::none>, mx::spec<mx::none>>;
using host_layer = dense_layer<mx::host_array<int, 2>, mx::host_array<int, 1>>;
using mesh_layer = dense_layer<ints<mx::spec<x, mx::none>>, ints<mx::spec<mx::none>>>;

/// Layer k has 6 x (k + 1) weights that count from 100 k, and k + 1 biases that are k.
inline std::vector<host_layer> host_layers(int depth) {
  std::vector<host_layer> layers;
  for (int k = 0; k < depth; ++k) {
    layers.push_back({mx::host_array<int, 2>(6, k + 1), mx::host_array<int, 1>(k + 1)});
    int next = 100 * k;
    for (int& w : layers.back().w) w = next++;
    for (int& b : layers.back().b) b = k;
  }
  return layers;
}

template <class One, class Other>
bool same_leaves(const One& one, const Other& other) {
  bool same = true;
  mx::tree_map([&](const auto& a, const auto& b) { same = same && a == b; }, one, other);
  return same;
}

}  // namespace test
