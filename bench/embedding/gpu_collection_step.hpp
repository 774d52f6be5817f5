#pragma once

// Times the step of step_workload.hpp on GPUs as NVIDIA does, with a table for each feature: an embedding_collection's
// route, forward and backward.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <type_traits>
#include <vector>

#include "embedding/gpu_step.hpp"

namespace gpu_embedding {

/// The batches are on the GPUs, and the tables hold every key, before any step is timed.
class collection_timer {
 public:
  collection_timer(const line& mesh, run_size size)
      : mesh_(mesh),
        size_(size),
        samples_(size.ids / features),
        rows_(bench::step::keys_for(size.ids) / features),
        parts_(mesh, [this](mx::device<line>& device) { return draw(device); }) {}

  /// About what one device needs, with `state` floats of the optimiser's for each element.
  double bytes(int state) const {
    const mx::index_t rows = features * (capacity() * (1 + state) + 8 * samples_);
    return 1.1 * static_cast<double>(rows * width * mx::index_t{sizeof(float)});
  }

  /// The median on the host's clock, from idle GPUs to idle GPUs.
  template <class Optimizer>
  double milliseconds(bool hashed, const Optimizer& optimizer) {
    std::vector<mx::table_config> tables(features);
    std::vector<mx::feature_config> one_hot(features);
    for (mx::index_t t = 0; t < features; ++t) {
      tables[t] = {.name = std::to_string(t),
                   .width = width,
                   .rows = hashed ? 0 : rows_,
                   .placement = mx::table_placement::sharded,
                   .options = {.initial_range = 0}};
      if (hashed) tables[t].options.capacity = capacity();
      one_hot[t].table = tables[t].name;
    }
    mesh_.release_unused_memory();
    auto layers = mx::per_device(mesh_, [&](mx::device<line>& device) {
      auto layer = mx::make_embedding_collection<key, float, x>(device, tables, one_hot, optimizer);
      const part& mine = parts_[device];
      for (mx::index_t first = 0; hashed && first < rows_; first += samples_ * mesh_.size())
        layer.forward(layer.route(run_of_ids(device, first + device.id() * samples_), mine.offsets),
                      mx::into(mine.out));
      device.synchronize();
      return layer;
    });

    int batch = 0;
    const auto step = mx::shard_map(mesh_, [&](mx::device<line>& device) {
      const part& mine = parts_[device];
      const mx::embedding_batch routed = layers[device].route(mine.batches[batch], mine.offsets);
      layers[device].forward(routed, mx::into(mine.out));
      layers[device].backward(routed, mine.gradients);
      device.synchronize();
    });
    std::vector<double> times;
    for (; batch < size_.batches(); ++batch) times.push_back(bench::milliseconds_of(step));

    mx::shard_map(mesh_, [&](mx::device<line>& device) {
      const part& mine = parts_[device];
      layers[device].evaluate(layers[device].route(run_of_ids(device, watched), mine.offsets), mx::into(mine.out));
      check(mx::to_host(device, mine.out.rows(0, 1)).to_vector(), std::is_same_v<Optimizer, mx::sgd>);
    })();
    return bench::median({times.begin() + size_.warm_batches(), times.end()});
  }

 private:
  static constexpr mx::index_t features = bench::step::features;
  static constexpr mx::index_t width = bench::step::width;
  static constexpr key watched = 1;

  template <class T, int Rank>
  using block = mx::block<T, Rank, mx::axes<x>, mx::gpu::platform>;

  struct part {
    block<key, 1> offsets;
    block<float, 2> out;
    block<float, 2> gradients;
    std::vector<block<key, 1>> batches{};
    std::vector<double> uses_of_watched = std::vector<double>(features);
  };

  /// A device's share of a table, which hashing makes a little uneven, and room for two batches more.
  mx::index_t capacity() const { return rows_ / mesh_.size() * 21 / 20 + 2 * samples_; }

  part draw(mx::device<line>& device) const {
    std::vector<key> offsets(features * samples_ + 1);
    std::iota(offsets.begin(), offsets.end(), 0);
    const std::vector ones(samples_ * features * width, 1.0F);
    part made{mx::to_device(device, offsets), mx::empty<float>(device, samples_, features * width),
              mx::to_device(device, ones).reshaped(samples_, features * width)};
    for (int batch = 0; batch < size_.batches(); ++batch) {
      std::vector<key> ids =
          bench::step::draw_ids(features * samples_, features * rows_, device.id() * size_.batches() + batch);
      for (key& id : ids) {
        if (id % rows_ == watched) ++made.uses_of_watched[id / rows_];
        id %= rows_;
      }
      made.batches.push_back(mx::to_device(device, ids));
    }
    return made;
  }

  /// A batch whose sample b has the id `first + b`, or else the last, in every feature.
  block<key, 1> run_of_ids(mx::device<line>& device, key first) const {
    std::vector<key> ids(features * samples_);
    for (mx::index_t i = 0; i < std::ssize(ids); ++i) ids[i] = std::min(first + i % samples_, rows_ - 1);
    return mx::to_device(device, ids);
  }

  /// `row` has the watched key's row of each table. All gradients were 1.
  void check(const std::vector<float>& row, bool plain_sgd) {
    for (mx::index_t t = 0; t < features; ++t) {
      double uses = 0;
      for (int d = 0; d < mesh_.size(); ++d) uses += parts_[d].uses_of_watched[t];
      const double value = row[(t + 1) * width - 1];
      const bool right = plain_sgd ? std::abs(value + rate * uses) <= 1e-5 * uses
                                   : (value < 0) == (uses > 0) && std::abs(value) <= 2 * rate * size_.batches();
      if (!right) throw mx::error("wrong update in table " + std::to_string(t) + " of the collection");
    }
  }

  line mesh_;
  run_size size_;
  mx::index_t samples_;
  mx::index_t rows_;  // of each table
  mx::per_device<part> parts_;
};

}  // namespace gpu_embedding
