#pragma once

// A small model with an embedding_collection, to save and to restore.

#include <algorithm>
#include <cmath>
#include <functional>

#include "embedding/own_optimizer.hpp"
#include "embedding/tables.hpp"
#include "folder.hpp"

namespace test::saved_collections {

using mx::table_placement;
using table_list = std::vector<mx::table_config>;
using grid_device = mx::device<grid_mesh>;

constexpr int samples = 12;

/// One of each kind and placement, or with `swapped`, of the other placement.
inline table_list usual_tables(bool swapped = false) {
  const auto apart = swapped ? table_placement::replicated : table_placement::sharded;
  const auto alike = swapped ? table_placement::sharded : table_placement::replicated;
  return {{.name = "item", .width = 4, .rows = 11, .placement = apart},
          {.name = "day of week", .width = 3, .rows = 7, .placement = alike},
          {.name = "user", .width = 4, .placement = apart},
          {.name = "country", .width = 2, .placement = alike}};
}

/// Each table has one feature, of one id. Tables are sharded along x, and their replicas along y train as one.
template <class Optimizer = partial_adam>
struct model {
  using collection = mx::embedding_collection<std::int64_t, float, grid_mesh, Optimizer>;

  model(const grid_mesh& on, const table_list& tables)
      : mesh(on), layers(on, [&](grid_device& device) {
          std::vector<mx::feature_config> features;
          for (const mx::table_config& table : tables) features.push_back({.table = table.name});
          return mx::make_embedding_collection<std::int64_t, float, x>(device, tables, features, Optimizer{});
        }) {}

  void on_devices(const std::function<void(grid_device&)>& body) const {
    mx::shard_map<>(mesh, [&](grid_device& device) { body(device); })();
  }

  /// Sample i has the id `keys[i]` in every table, modulo its declared rows.
  mx::embedding_batch route(grid_device& device, const key_list& keys) {
    key_list ids;
    for (const auto& table : layers[device].tables()) {
      for (const std::int64_t key : keys) ids.push_back(table.config().rows == 0 ? key : key % table.config().rows);
    }
    return layers[device].route(mx::to_device(device, ids),
                                mx::to_device(device, iota<std::int64_t>(std::ssize(ids) + 1)));
  }

  /// The devices share out the same samples, whatever their number.
  void train(int first, int stop) {
    on_devices([&](grid_device& device) {
      const mx::index_t columns = layers[device].columns();
      for (int step = first; step < stop; ++step) {
        key_list keys;
        floats gradients;
        for (int i = device.id(); i < samples; i += mesh.size()) {
          keys.push_back((i * i + 3 * step) % 20);
          for (int j = 0; j < columns; ++j) gradients.push_back(static_cast<float>((step + 3 * i + j) % 7 - 3) / 4);
        }
        const auto batch = route(device, keys);
        layers[device].forward(batch);
        layers[device].backward(batch, mx::to_device(device, matrix(gradients, std::ssize(keys), columns)));
      }
    });
  }

  /// As each local device sees them.
  std::vector<floats> rows(const key_list& keys = iota<std::int64_t>(22)) {
    std::vector<floats> seen(mesh.size());
    on_devices([&](grid_device& device) {
      seen[device.id()] = mx::to_host(device, layers[device].evaluate(route(device, keys))).to_vector();
    });
    std::erase_if(seen, [](const floats& each) { return each.empty(); });
    return seen;
  }

  grid_mesh mesh;
  mx::per_device<collection> layers;
};

inline void check_rows(const std::vector<floats>& seen, const floats& expected, float tolerance = 0) {
  for (const floats& each : seen) {
    REQUIRE(each.size() == expected.size());
    float worst = 0;
    for (std::size_t i = 0; i < each.size(); ++i) worst = std::max(worst, std::abs(each[i] - expected[i]));
    CHECK(worst <= tolerance);
  }
}

}  // namespace test::saved_collections
