#pragma once

// What a whole model's training step costs on simulated GPUs: an embedding_collection's route, forward and backward.
// bench_gpu_costs prints these counts, and the GPU backend's tests hold them to their budgets.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <sim/control.hpp>

#include <meshax/embedding.hpp>
#include <meshax/gpu.hpp>
#include <meshax/meshax.hpp>

namespace bench::model {

namespace mx = meshax;

struct workload {
  int gpus = 8;
  int copies = 1;  ///< of the 26 features of mixed.cfg, each with tables of its own
  bool hashed = false;
  bool near_cap = false;  ///< whether each hashed table has room for just the keys that any device has
  bool evicts = false;    ///< whether the counted step, near the cap, brings ids that were evicted

  /// On each device. With 32 for one copy, the sorts take as many passes as with 8,192.
  std::int64_t samples = 32 / copies;
};

namespace detail {

struct x : mx::axis<"x"> {};
using line = mx::mesh<mx::gpu::platform, x>;

struct table_line {
  std::int64_t rows, width;
  std::int64_t bag = 1;       // the most ids of its pooled feature; zero if it has none
  std::int64_t sequence = 0;  // the length of its sequence feature
};

/// bench/dlrm/mixed.cfg.
inline constexpr auto mixed = std::to_array<table_line>({{40000000, 16, 1, 10},
                                                         {10000000, 16},
                                                         {5000000, 16},
                                                         {3067956, 32, 12},
                                                         {590152, 64},
                                                         {405282, 64, 6},
                                                         {39060, 64},
                                                         {20265, 64, 20},
                                                         {17295, 64},
                                                         {12973, 32, 0, 5},
                                                         {11938, 32, 8},
                                                         {7424, 32},
                                                         {7122, 32},
                                                         {2209, 32},
                                                         {1543, 32, 4},
                                                         {976, 16},
                                                         {155, 16},
                                                         {108, 16},
                                                         {63, 8},
                                                         {36, 8},
                                                         {14, 8},
                                                         {10, 8},
                                                         {4, 8},
                                                         {3, 8},
                                                         {1000000, 32, 30}});

struct scaled_model {
  std::vector<mx::table_config> tables;
  std::vector<mx::feature_config> features;
  std::vector<std::vector<std::int64_t>> ids;  // of each device
  std::vector<std::vector<std::int64_t>> later_ids;
  std::vector<std::vector<std::int64_t>> offsets;
  mx::collection_options options;

  explicit scaled_model(const workload& work)
      : ids(work.gpus), later_ids(work.gpus), offsets(work.gpus, {0}), pieces_(work.gpus * std::size_t(work.gpus)) {
    for (int copy = 0; copy < work.copies; ++copy) {
      for (const table_line& table : mixed) add(work, table);
    }
    for (std::size_t t = 0; t < tables.size() && work.near_cap; ++t) {
      std::size_t most = 1;
      for (int owner = 0; owner < 2 * work.gpus; ++owner) most = std::max(most, held_[{t, owner}].size());
      // A key's slots in the index, the key, its last use, its row, and its state.
      tables[t].options.max_bytes = most * (32 + 8 + 8 + tables[t].width * sizeof(float) + 16);
      tables[t].options.when_full = mx::full_policy::evict;
    }
    // A batch of full size takes the most ticks that the default options give.
    constexpr std::int64_t ticks = 4;
    for (const auto& piece : pieces_)
      options.chunk_rows = std::max(options.chunk_rows, mx::detail::ceil_div(std::ssize(piece), ticks));
  }

 private:
  void add(const workload& work, const table_line& full) {
    const bool small = !work.hashed && full.rows * full.width * sizeof(float) <= options.replicated_bytes;
    const std::int64_t rows = std::min<std::int64_t>(full.rows, 2048 / work.copies);
    const std::string name = meshax::detail::concat("t", tables.size());
    tables.push_back({.name = name,
                      .width = full.width,
                      .rows = work.hashed ? 0 : rows,
                      .placement = small ? mx::table_placement::replicated : mx::table_placement::sharded,
                      .options = {.initial_range = 0}});
    if (full.bag != 0) draw(work, {.table = name}, full.bag, rows);
    if (full.sequence != 0)
      draw(work, {.table = name, .pooling = mx::pooling::sequence, .length = full.sequence}, full.sequence, rows);
  }

  void draw(const workload& work, const mx::feature_config& feature, std::uint64_t most, std::uint64_t rows) {
    features.push_back(feature);
    const mx::detail::row_spread spread{static_cast<std::uint32_t>(work.gpus)};
    for (int d = 0; d < work.gpus; ++d) {
      for (std::int64_t b = 0; b < work.samples; ++b) {
        const std::uint64_t seed = mx::detail::fingerprint(features.size(), d, b);
        for (std::uint64_t k = most == 1 ? 1 : seed % (most + 1); k > 0; --k) {
          const auto id = static_cast<std::int64_t>(mx::detail::fingerprint(seed, k) % rows);
          ids[d].push_back(id);
          const auto owner = static_cast<int>(mx::detail::owner_of(id, !work.hashed, spread));
          held_[{tables.size() - 1, owner}].insert(id);
          const std::int64_t later = later_ids[d].emplace_back(work.evicts ? ~id : id);
          held_[{tables.size() - 1, work.gpus + mx::detail::owner_of(later, !work.hashed, spread)}].insert(later);
          if (owner != d && tables.back().placement == mx::table_placement::sharded)
            pieces_[d * work.gpus + owner].emplace(tables.size(), id);
        }
        offsets[d].push_back(std::ssize(ids[d]));
      }
    }
  }

  std::vector<std::set<std::pair<std::size_t, std::int64_t>>> pieces_;  // what each device asks of each other
  std::map<std::pair<std::size_t, int>, std::set<std::int64_t>> held_;  // by table and device, then the later ones
};

inline sim::costs run_and_count(const workload& work) {
  const scaled_model model(work);
  const line mesh = mx::make_mesh<x>(mx::gpu::devices(work.gpus));
  auto layers = mx::per_device(mesh, [&](mx::device<line>& device) {
    return mx::make_embedding_collection<std::int64_t, float, x>(device, model.tables, model.features,
                                                                 mx::rowwise_adagrad{}, model.options);
  });
  const auto placed = [&](const auto& lists) {
    return mx::per_device(mesh, [&](auto& device) { return mx::to_device(device, lists[device.id()]); });
  };
  auto ids = placed(model.ids);
  const auto offsets = placed(model.offsets);
  const std::int64_t columns = layers[0].columns();
  const std::vector ones(work.samples * columns, 1.0F);
  const auto rows = mx::per_device(mesh, [&](auto& device) { return mx::empty<float>(device, work.samples, columns); });
  const auto gradients = mx::per_device(mesh, [&](auto& device) {
    return mx::to_device(device, mx::view<const float, 2>(ones.data(), work.samples, columns));
  });
  const auto step = mx::shard_map(mesh, [&](mx::device<line>& device) {
    const mx::embedding_batch batch = layers[device].route(ids[device], offsets[device]);
    layers[device].forward(batch, mx::into(rows[device]));
    layers[device].backward(batch, gradients[device]);
  });

  // Hashed tables have their keys after one step, and after two the room for a batch of new ones.
  for (int i = 0; i < (work.hashed ? 2 : 1); ++i) step();
  if (work.evicts) {  // Then they have grown to their caps.
    ids = placed(model.later_ids);
    step();
    ids = placed(model.ids);
  }
  const std::uint64_t evicted = layers[0].tables()[0].evicted();
  mx::shard_map(mesh, [](mx::device<line>& device) { device.synchronize(); })();
  sim::reset_counts();
  step();
  const sim::costs counted = sim::counts();
  if ((layers[0].tables()[0].evicted() != evicted) != work.evicts)
    throw mx::error("the model's step evicted the wrong keys");
  if (work.evicts) step();
  mx::shard_map(mesh, [&](mx::device<line>& device) {
    const auto found = mx::to_host(device, rows[device]);
    for (std::int64_t b = 0; b < work.samples; ++b) {
      if (!(found(b, 0) < 0)) throw mx::error("the model's step did not train a row");
    }
  })();
  return counted;
}

}  // namespace detail

/// Resets the simulator, and counts a step after the first, each cost on the GPU where it is highest. The rows are
/// scaled down, and each table is placed as at full size. Throws if a rule is broken.
inline sim::costs count_step(const workload& work) {
  sim::reset({.gpus = work.gpus});
  const sim::costs counted = detail::run_and_count(work);
  if (const std::vector<std::string> broken = sim::violations(); !broken.empty()) throw mx::error(broken.front());
  return counted;
}

}  // namespace bench::model
