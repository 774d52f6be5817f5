#pragma once

// A collection on one thread, in plain loops over doubles, and random batches for it.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "embedding/tables.hpp"

namespace test::collections {

using mx::index_t;
using doubles = std::vector<double>;

struct model_config {
  std::vector<mx::table_config> tables;
  std::vector<mx::feature_config> features;
  std::vector<index_t> longest;  // list of each feature
  index_t hashed_keys = 61;
  index_t negative_keys = 20;  // of those
  index_t key_stride = 1000003;

  const mx::table_config& table_of(index_t f) const {
    return *std::ranges::find(tables, features[f].table, &mx::table_config::name);
  }
  bool is_jagged(index_t f) const { return features[f].pooling == mx::pooling::sequence && features[f].length == 0; }
  index_t columns_of(index_t f) const {
    return table_of(f).width * (features[f].pooling == mx::pooling::sequence ? features[f].length : 1);
  }
};

/// Every kind of feature, on every kind of table. Its widths are multiples of `unit`.
inline model_config every_kind(index_t unit) {
  using mx::pooling;
  using mx::table_placement;
  return {{{.name = "tiny", .width = 2 * unit, .rows = 3},
           {.name = "hashed", .width = 5 * unit, .padding_id = 0},
           {.name = "declared", .width = 3 * unit, .rows = 41, .padding_id = -1, .placement = table_placement::sharded},
           {.name = "unused", .width = unit, .rows = 5},
           {.name = "everywhere", .width = unit, .placement = table_placement::replicated}},
          {{.table = "declared"},
           {.table = "hashed", .pooling = pooling::mean},
           {.table = "tiny", .weighted = true},
           {.table = "declared", .pooling = pooling::sequence, .length = 3},
           {.table = "hashed", .pooling = pooling::sequence, .weighted = true},
           {.table = "everywhere"},
           {.table = "declared", .pooling = pooling::mean, .weighted = true},
           {.table = "tiny", .pooling = pooling::sequence}},
          {1, 4, 3, 3, 2, 2, 3, 2}};
}

inline model_config unweighted(model_config config) {
  for (mx::feature_config& feature : config.features) feature.weighted = false;
  return config;
}

/// From -1 to 1.
template <class... Seeds>
float noise(Seeds... seeds) {
  return static_cast<float>(mx::detail::fingerprint(seeds...) % 2001) / 1000 - 1;
}

struct jagged_batch {
  index_t samples = 0;
  key_list ids;
  key_list offsets{0};
  floats weights;
  std::uint64_t seed = 0;

  /// Of an id's row if its feature is a sequence, and otherwise of its list's.
  float gradient(index_t f, index_t sample, index_t position, index_t j) const {
    return noise(seed, f, sample, position, j);
  }
};

inline jagged_batch draw_batch(const model_config& config, index_t samples, std::uint64_t seed) {
  jagged_batch batch{.samples = samples, .seed = seed};
  for (index_t f = 0; f < std::ssize(config.features); ++f) {
    const mx::table_config& table = config.table_of(f);
    for (index_t b = 0; b < samples; ++b) {
      const std::uint64_t length =
          config.longest[f] == 1 ? 1 : mx::detail::fingerprint(seed, f, b) % (config.longest[f] + 1);
      for (std::uint64_t k = 0; k < length; ++k) {
        const std::uint64_t random = mx::detail::fingerprint(seed, f, b, k);
        const auto id = static_cast<std::int64_t>((random >> 8) % (table.rows == 0 ? config.hashed_keys : table.rows));
        batch.ids.push_back(table.padding_id && random % 5 == 0 ? *table.padding_id
                            : table.rows == 0                   ? (id - config.negative_keys) * config.key_stride
                                                                : id);
        batch.weights.push_back(noise(random));
      }
      batch.offsets.push_back(std::ssize(batch.ids));
    }
  }
  return batch;
}

/// One list for each feature. Those of the matrix are [samples, the feature's columns].
using by_feature = std::vector<doubles>;

class plain_model {
 public:
  /// `(table, step, row, gradient, state)`, where the state starts empty.
  using optimizer = std::function<void(const std::string&, int, doubles&, const doubles&, doubles&)>;

  /// The tables' seeds are those that a collection made of their names.
  plain_model(model_config config, optimizer step) : config_(std::move(config)), step_(std::move(step)) {}

  by_feature look_up(const jagged_batch& batch, bool inserts) {
    by_feature out = zeros_for(batch);
    for_each_id(batch, [&](const use& u) {
      if (!inserts && u.table.rows == 0 && !rows_.contains({u.table.name, u.id})) return;
      const doubles& row = row_of(u.table, u.id);
      for (index_t j = 0; j < u.table.width; ++j) out[u.feature][u.place + j] += u.scale * u.weight * row[j];
    });
    return out;
  }

  /// Zeros past the end of a sequence would hide a read of them, so those are large.
  by_feature gradients(const jagged_batch& batch) const {
    by_feature all = zeros_for(batch);
    for (doubles& each : all) std::ranges::fill(each, 1000);
    for_each_id(batch, [&](const use& u) {
      for (index_t j = 0; j < u.table.width; ++j) all[u.feature][u.place + j] = gradient_of(batch, u, j);
    });
    return all;
  }

  doubles weight_gradients(const jagged_batch& batch, double limit) {
    doubles all(batch.ids.size());
    for_each_id(batch, [&](const use& u) {
      for (index_t j = 0; j < u.table.width && config_.features[u.feature].weighted; ++j)
        all[u.number] += u.scale * row_of(u.table, u.id)[j] * std::clamp(gradient_of(batch, u, j), -limit, limit);
    });
    return all;
  }

  void train(const std::vector<jagged_batch>& batches, double limit) {
    std::map<key, doubles> sums;
    for (const jagged_batch& batch : batches) {
      for_each_id(batch, [&](const use& u) {
        doubles& sum = sums[{u.table.name, u.id}];
        sum.resize(row_of(u.table, u.id).size());
        for (index_t j = 0; j < u.table.width; ++j)
          sum[j] += u.scale * u.weight * std::clamp(gradient_of(batch, u, j), -limit, limit);
      });
    }
    ++steps_;
    for (const auto& [k, sum] : sums) step_(k.first, steps_, rows_[k], sum, states_[k]);
  }

 private:
  using key = std::pair<std::string, std::int64_t>;

  /// An id that is not padding.
  struct use {
    const mx::table_config& table;
    index_t feature, sample, position, number, place;
    std::int64_t id;
    double scale, weight;
  };

  static double gradient_of(const jagged_batch& batch, const use& u, index_t j) {
    return batch.gradient(u.feature, u.sample, u.position, j);
  }

  by_feature zeros_for(const jagged_batch& batch) const {
    by_feature all;
    for (index_t f = 0; f < std::ssize(config_.features); ++f) {
      const index_t ids = batch.offsets[(f + 1) * batch.samples] - batch.offsets[f * batch.samples];
      all.emplace_back(config_.is_jagged(f) ? ids * config_.table_of(f).width : batch.samples * config_.columns_of(f));
    }
    return all;
  }

  void for_each_id(const jagged_batch& batch, const std::function<void(const use&)>& visit) const {
    for (index_t bag = 0; bag + 1 < std::ssize(batch.offsets); ++bag) {
      const index_t f = bag / batch.samples;
      const index_t sample = bag % batch.samples;
      const mx::feature_config& feature = config_.features[f];
      const mx::table_config& table = config_.table_of(f);
      double count = 0;
      for (index_t i = batch.offsets[bag]; i < batch.offsets[bag + 1]; ++i) count += batch.ids[i] != table.padding_id;
      for (index_t i = batch.offsets[bag]; i < batch.offsets[bag + 1]; ++i) {
        if (batch.ids[i] == table.padding_id) continue;
        const index_t position = feature.pooling == mx::pooling::sequence ? i - batch.offsets[bag] : 0;
        const index_t place = config_.is_jagged(f) ? (i - batch.offsets[f * batch.samples]) * table.width
                                                   : sample * config_.columns_of(f) + position * table.width;
        visit({table, f, sample, position, i, place, batch.ids[i], feature.pooling == mx::pooling::mean ? 1 / count : 1,
               feature.weighted ? batch.weights[i] : 1.0});
      }
    }
  }

  doubles& row_of(const mx::table_config& table, std::int64_t id) {
    doubles& row = rows_[{table.name, id}];
    if (!row.empty()) return row;
    floats first(table.width);
    mx::detail::record_initialiser<float>{{table.width}, table.options.seed, table.options.initial_range}(
        id, mx::detail::as_bytes(first.data()), 0, 1);
    return row = doubles(first.begin(), first.end());
  }

  model_config config_;
  optimizer step_;
  int steps_ = 0;
  std::map<key, doubles> rows_;
  std::map<key, doubles> states_;
};

/// Infinite if the sizes differ or a value is NaN.
inline double distance(const doubles& found, const doubles& expected) {
  double most = found.size() == expected.size() ? 0 : INFINITY;
  for (std::size_t i = 0; i < std::min(found.size(), expected.size()); ++i)
    most = std::isnan(found[i])
               ? INFINITY
               : std::max(most, std::abs(found[i] - expected[i]) / std::max(1.0, std::abs(expected[i])));
  return most;
}

}  // namespace test::collections
