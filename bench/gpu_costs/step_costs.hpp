#pragma once

// What one training step costs on simulated GPUs: route, look up with `inserter()`, and push with `updater()`.
// bench_gpu_costs prints these counts, and the GPU backend's tests hold them to their budgets.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <sim/control.hpp>

#include <meshax/embedding.hpp>
#include <meshax/gpu.hpp>
#include <meshax/meshax.hpp>

#include "step_workload.hpp"

namespace bench::step {

namespace mx = meshax;

struct workload {
  int gpus = 1;

  /// On each device. These have over 1,024 distinct keys, so their sorts take two passes, as a full step's do.
  std::int64_t ids = 4096;

  /// The ids on each device of the step that this one stands for, whose ticks it takes.
  std::int64_t stands_for = full_ids;

  std::int64_t ids_a_bag = 0;  ///< zero for a step that is not pooled; otherwise `make_bags` is part of the step
  bool hot_key = false;        ///< every tenth id is the same key
  std::uint64_t seed = 0;      ///< of the simulator; the ids do not depend on it
};

struct step_costs : sim::costs {
  /// The output, the gradients, and each distinct row read twice and written once. For one GPU.
  std::int64_t least_bytes = 0;

  double bytes_vs_least() const { return static_cast<double>(bytes + copied_bytes) / static_cast<double>(least_bytes); }
};

namespace detail {

struct x : mx::axis<"x"> {};
using line = mx::mesh<mx::gpu::platform, x>;
using batches = std::vector<std::vector<key>>;

inline constexpr std::int64_t row_bytes = width * sizeof(float);
inline constexpr double rate = 0.125;

inline batches draw_batches(const workload& work) {
  const std::int64_t keys = keys_for(work.ids);
  batches all;
  for (int d = 0; d < work.gpus; ++d) {
    all.push_back(draw_ids(work.ids, keys, d));
    for (std::int64_t i = 0; work.hot_key && i < work.ids; i += 10) all.back()[i] = 0;
  }
  return all;
}

/// The most keys that one device asks of another.
inline std::int64_t largest_piece(const batches& all) {
  std::int64_t largest = 0;
  for (std::int64_t d = 0; d < std::ssize(all); ++d) {
    std::vector<std::int64_t> pieces(all.size());
    for (const key k : distinct(all[d])) ++pieces[k % std::ssize(all)];
    pieces[d] = 0;
    largest = std::max(largest, *std::max_element(pieces.begin(), pieces.end()));
  }
  return largest;
}

/// Options under which these batches take as many ticks as the default options give the step that they stand for.
inline mx::ring_options scaled_options(const workload& work, const batches& all) {
  if (work.gpus == 1 || work.ids == work.stands_for) return {};
  const std::int64_t full_piece = work.stands_for * full_distinct / full_ids / work.gpus;
  const mx::detail::ring_schedule full({std::vector<int>(work.gpus)},
                                       mx::detail::resolve({}, row_bytes, false, work.gpus), full_piece, row_bytes);
  const std::int64_t ticks = full.chunks_a_step();
  const std::int64_t piece = largest_piece(all);
  const std::int64_t chunk_rows = mx::detail::ceil_div(piece, ticks);
  if (mx::detail::ceil_div(piece, chunk_rows) != ticks) throw mx::error("too few ids for the full step's ticks");
  return {.chunk_rows = chunk_rows};
}

/// Rows start at zero and gradients are ones, so after one step each row tells how often its key came.
inline void check_rows(const batches& all, int device, std::int64_t ids_a_row, const mx::host_array<float, 2>& rows) {
  std::map<key, int> uses;
  for (const std::vector<key>& ids : all) {
    for (const key k : ids) ++uses[k];
  }
  std::vector<double> expected(rows.extent(0));
  for (std::int64_t i = 0; i < std::ssize(all[device]); ++i) expected[i / ids_a_row] -= rate * uses[all[device][i]];
  for (std::int64_t i = 0; i < std::ssize(expected) * width; ++i) {
    if (rows(i / width, i % width) != expected[i / width]) throw mx::error("the step gave a wrong row");
  }
}

inline step_costs run_and_count(const workload& work) {
  const batches all = draw_batches(work);
  const mx::ring_options options = scaled_options(work, all);
  const std::int64_t ids_a_row = std::max<std::int64_t>(work.ids_a_bag, 1);
  const std::int64_t row_count = mx::detail::ceil_div(work.ids, ids_a_row);
  const std::vector ones(row_count * width, 1.0F);
  std::vector<std::int64_t> bounds;
  for (std::int64_t bag = 0; bag <= row_count; ++bag) bounds.push_back(std::min(bag * ids_a_row, work.ids));

  const line mesh = mx::make_mesh<x>(mx::gpu::devices(work.gpus));
  auto tables = mx::per_device(mesh, [&](mx::device<line>& device) {
    return mx::make_embedding_table<key, float>(device, width, mx::sgd{rate},
                                                {.capacity = 4 * work.ids, .initial_range = 0});
  });
  auto rings = mx::per_device(mesh, [&](auto& device) { return mx::make_ring<key, float, x>(device, width, options); });
  const auto ids = mx::per_device(mesh, [&](auto& device) { return mx::to_device(device, all[device.id()]); });
  const auto offsets = mx::per_device(mesh, [&](auto& device) { return mx::to_device(device, bounds); });
  const auto rows = mx::per_device(mesh, [&](auto& device) { return mx::empty<float>(device, row_count, width); });
  const auto gradients = mx::per_device(mesh, [&](auto& device) {
    return mx::to_device(device, mx::view<const float, 2>(ones.data(), row_count, width));
  });
  const auto step = mx::shard_map(mesh, [&](mx::device<line>& device) {
    if (work.ids_a_bag == 0) {
      const auto routing = mx::route_ids(rings[device], ids[device]);
      mx::ring_lookup(rings[device], routing, tables[device].inserter(), mx::into(rows[device]));
      mx::ring_push(rings[device], routing, gradients[device], tables[device].updater());
    } else {
      const auto bags = mx::make_bags(device, offsets[device]);
      const auto routing = mx::route_ids(rings[device], ids[device]);
      mx::ring_lookup(rings[device], routing, bags, tables[device].inserter(), mx::into(rows[device]));
      mx::ring_push(rings[device], routing, bags, gradients[device], tables[device].updater());
    }
  });
  const auto finish = mx::shard_map(mesh, [](mx::device<line>& device) { device.synchronize(); });

  step();  // inserts the keys, and sizes the buffers
  finish();
  sim::reset_counts();
  step();
  const step_costs counted{sim::counts(), (2 * row_count + 3 * std::ssize(distinct(all[0]))) * row_bytes};
  mx::shard_map(mesh, [&](mx::device<line>& device) {
    check_rows(all, device.id(), ids_a_row, mx::to_host(device, rows[device]));
  })();
  return counted;
}

}  // namespace detail

/// Resets the simulator, and counts a step whose keys are all present, each cost on the GPU where it is highest. Throws
/// if the rows are wrong or a rule is broken.
inline step_costs count_step(const workload& work) {
  sim::reset({.gpus = work.gpus, .seed = work.seed});
  const step_costs counted = detail::run_and_count(work);
  if (const std::vector<std::string> broken = sim::violations(); !broken.empty()) throw mx::error(broken.front());
  return counted;
}

}  // namespace bench::step
