#pragma once

// Times the step of step_workload.hpp on GPUs: route, look up with `inserter()`, and push with `updater()` and SGD.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include <meshax/embedding.hpp>
#include <meshax/gpu.hpp>
#include <meshax/meshax.hpp>

#include "step_workload.hpp"
#include "timing.hpp"

namespace gpu_embedding {

namespace mx = meshax;
using bench::step::key;

struct x : mx::axis<"x"> {};
using line = mx::mesh<mx::gpu::platform, x>;
using table = mx::embedding_table<key, float, mx::gpu::platform>;

inline constexpr double rate = 0.125;

struct run_size {
  mx::index_t ids;  // on each device

  /// Too small to time anything, and so as short as can be.
  bool rehearses() const { return ids < 1000; }
  int warm_batches() const { return rehearses() ? 1 : 5; }
  int batches() const { return rehearses() ? 2 : 36; }
};

/// This device's part of the keys below `keys`, with room for two batches more.
inline table make_table(mx::device<line>& device, mx::index_t width, mx::index_t keys, mx::index_t batch) {
  const int devices = mx::axis_size<x>(device);
  const mx::index_t mine = (keys + devices - 1) / devices;
  table made = mx::make_embedding_table<key, float>(device, width, mx::sgd{rate}, {.capacity = mine + 2 * batch});
  const auto rows = mx::empty<float>(device, batch, width);
  std::vector<key> part(batch);
  for (mx::index_t first = 0; first < mine; first += batch) {
    for (mx::index_t i = 0; i < batch; ++i) part[i] = std::min(first + i, mine - 1) * devices + device.id();
    made.find_or_insert(mx::to_device(device, part), mx::into(rows));
  }
  return made;
}

/// The ten features share a table, which holds every key. The batches are on the GPUs before any step is timed.
class step_timer {
 public:
  step_timer(const line& mesh, run_size size)
      : mesh_(mesh), size_(size), parts_(mesh, [size](mx::device<line>& device) { return part(device, size); }) {}

  /// The median on the host's clock, from idle GPUs to idle GPUs.
  double milliseconds(const mx::ring_options& options = {}) {
    auto rings =
        mx::per_device(mesh_, [&](auto& device) { return mx::make_ring<key, float, x>(device, width, options); });
    int batch = 0;
    const auto step = mx::shard_map(mesh_, [&](mx::device<line>& device) {
      part& mine = parts_[device];
      const auto routing = mx::route_ids(rings[device], mine.batches[batch]);
      mx::ring_lookup(rings[device], routing, mine.stored.inserter(), mx::into(mine.rows));
      mx::ring_push(rings[device], routing, mine.gradients, mine.stored.updater());
      device.synchronize();
    });
    std::vector<double> times;
    for (; batch < size_.batches(); ++batch) times.push_back(bench::milliseconds_of(step));
    for (int d = 0; d < mesh_.size(); ++d) pushes_ += parts_[d].uses_of_watched;

    mx::shard_map(mesh_, [&](mx::device<line>& device) {
      const auto row =
          mx::ring_lookup(rings[device], mx::to_device(device, std::vector{watched}), parts_[device].stored.finder());
      const double off = std::abs(mx::to_host(device, row)(0, width - 1) + rate * pushes_);
      if (!(off <= 0.06 + 1e-5 * pushes_)) throw mx::error("wrong update");
    })();
    return bench::median({times.begin() + size_.warm_batches(), times.end()});
  }

  /// About how many keys one device asks of another.
  mx::index_t piece() const { return parts_[0].distinct / mesh_.size() + 1; }

 private:
  static constexpr mx::index_t width = bench::step::width;
  static constexpr key watched = 1;

  template <class T, int Rank>
  using block = mx::block<T, Rank, mx::axes<x>, mx::gpu::platform>;

  struct part {
    part(mx::device<line>& device, run_size size)
        : keys(bench::step::keys_for(size.ids)),
          stored(make_table(device, width, keys, size.ids)),
          rows(mx::empty<float>(device, size.ids, width)),
          gradients(ones(device, size.ids)) {
      for (int batch = 0; batch < size.batches(); ++batch) {
        const std::vector<key> ids = bench::step::draw_ids(size.ids, keys, device.id() * size.batches() + batch);
        if (batch == 0) distinct = std::ssize(bench::step::distinct(ids));
        uses_of_watched += static_cast<double>(std::count(ids.begin(), ids.end(), watched));
        batches.push_back(mx::to_device(device, ids));
      }
      device.synchronize();
    }

    static block<float, 2> ones(mx::device<line>& device, mx::index_t count) {
      const std::vector all(count * width, 1.0F);
      return mx::to_device(device, mx::view<const float, 2>(all.data(), count, width));
    }

    mx::index_t keys;
    table stored;
    block<float, 2> rows;
    block<float, 2> gradients;
    std::vector<block<key, 1>> batches;
    mx::index_t distinct = 0;
    double uses_of_watched = 0;
  };

  line mesh_;
  run_size size_;
  mx::per_device<part> parts_;
  double pushes_ = 0;  // of the watched key, so far
};

}  // namespace gpu_embedding
