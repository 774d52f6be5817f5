#pragma once

// On a CPU, adds each id's gradient to its key's sum. It takes a table at a time, so that the sums stay in the cache.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/embedding/collection/cpu/number_keys.hpp>
#include <meshax/embedding/collection/cpu/row_parts.hpp>
#include <meshax/lookup/cpu/add_scaled.hpp>
#include <meshax/lookup/id_gradients.hpp>

namespace meshax::detail {

/// A template, so that only a program with a collection on CPUs compiles the loops.
template <class Platform>
class host_summing {
 public:
  explicit host_summing(const std::shared_ptr<device_backend>& backend) : tallies_(backend), samples_(backend) {}

  void run(const batch_state& batch, const batch_floats<const float>& gradients, const float* limits, float* sums) {
    const bag_arrays bags = batch.bags();
    const index_t* places = batch.host_pieces[piece_layout::wanted_places];
    const index_t* starts = batch.host_pieces[piece_layout::wanted_starts];
    auto* tallies = tallies_.reserve<id_index>(batch.wanted());
    interval keys{0, 0};  // of the table at hand
    const auto sum_table = [&](index_t slot, std::span<const id_index> features) {
      keys.start = keys.stop;
      for (index_t owner = 0; owner < bags.plan.shards_of(slot); ++owner) {
        const index_t bin = bags.plan.bin_of(slot, owner);
        std::fill(sums + places[bin], sums + places[bin + 1], 0.0F);
        keys.stop += starts[bin + 1] - starts[bin];
      }
      const auto add_columns = [&]<class Row>(std::type_identity<Row>, index_t first, index_t span) {
        std::fill_n(tallies + keys.start, keys.size(), 0U);
        hot_.clear();
        totals_.clear();
        for (const id_index f : features) add_feature<Row>(bags, gradients, f, limits[slot], sums, first, span);
        for (std::size_t k = 0; k < hot_.size(); ++k) add_scaled(hot_[k], &totals_[k * span], 1.0F, span);
      };
      for_each_part(bags.plan.slots[slot].width, add_columns);
    };
    for (const bool early : {true, false}) for_each_table(batch, early, sum_table);
  }

 private:
  static constexpr index_t stroke = 32;        // ids whose sample is noted in one store
  static constexpr index_t tile_samples = 16;  // few, so that the next ones' gradients arrive meanwhile

  // A key's tally counts its terms in the low bits. The others number its row of `totals_` from 1, once it has one.
  static constexpr int count_bits = 6;
  static_assert(block_terms == 1 << count_bits);

  /// After a block of terms, moves their sum to the key's total.
  [[gnu::noinline]] void carry_block(id_index& tally, float* block, index_t span) {
    tally -= id_index{block_terms};
    if (tally == 0) {
      hot_.push_back(block);
      totals_.resize(hot_.size() * span);
      tally = static_cast<id_index>(hot_.size()) << count_bits;
    }
    carry_row(block, &totals_[((tally >> count_bits) - 1) * span], span);
  }

  /// For narrow rows, the end of each bag would cost more than its sums, so one loop takes the ids of `count` bags.
  template <class Row>
  [[gnu::noinline]] void add_tile(const bag_arrays& bags, const id_index* offsets, index_t count, const Row* gradients,
                                  float* sums, index_t span) {
    const index_t start = offsets[0];
    const index_t ids = offsets[count] - start;
    auto* samples = samples_.as<std::uint8_t>();
    for (index_t b = 0; b < count; ++b) {
      index_t i = offsets[b] - start;
      const index_t stop = offsets[b + 1] - start;
      do {
        std::memset(samples + i, static_cast<int>(b), stroke);
        i += stroke;
      } while (i < stop);
    }
    const id_index* links = bags.links + start;
    const key_row* key_rows = bags.key_rows;
    auto* tallies = tallies_.as<id_index>();
    const index_t later_ids = index_t{bags.offsets[bags.plan.feature_count * bags.samples]} - offsets[count];
    for_each_fetching(links, ids, lesser(512, later_ids), [=, this](index_t i) __attribute__((always_inline)) {
      const id_index key = links[i];
      if (key == no_id) [[unlikely]]
        return;
      float* to = sums + key_rows[key].place();
      Row sum = Row::load(to, span);
      sum.add(gradients[samples[i]]);
      sum.store(to, span);
      if (++tallies[key] % block_terms == 0) [[unlikely]]
        carry_block(tallies[key], to, span);
    });
  }

  template <class Row>
  [[gnu::noinline]] void add_feature(const bag_arrays& bags, const batch_floats<const float>& gradients, index_t f,
                                     float limit, float* sums, index_t first, index_t span) {
    constexpr index_t ahead = 16;
    const feature_facts feature = bags.plan.features[f];
    const id_index* offsets = bags.offsets + f * bags.samples;
    const id_index* links = bags.links;
    const key_row* key_rows = bags.key_rows;
    const float* weights = feature.weighted ? bags.weights : nullptr;
    const index_t samples = bags.samples;
    const index_t last = index_t{offsets[samples]} - 1;
    const bool is_pooled = feature.kind == feature_kind::sum || feature.kind == feature_kind::mean;
    const bool is_jagged = feature.kind == feature_kind::jagged;
    const index_t stride = gradients.stride;
    auto* tallies = tallies_.as<id_index>();
    if (last < offsets[0]) return;

    const auto load = [&](const float* from) __attribute__((always_inline)) {
      if (limit == unclipped) return Row::load(from, span);
      float bounded[sizeof(Row) / sizeof(float)] = {};
      for (index_t j = 0; j < span; ++j) bounded[j] = clipped(from[j], limit);
      return Row::load(&bounded[0], span);
    };
    const auto add = [&](index_t i, const Row& gradient) __attribute__((always_inline)) {
      if (const id_index later = links[lesser(i + ahead, last)]; sizeof(Row) > 32 && later != no_id)
        Row::prefetch(sums + key_rows[later].place() + first, span);
      const id_index key = links[i];
      if (key == no_id) return;
      float* to = sums + key_rows[key].place() + first;
      Row sum = Row::load(to, span);
      sum.add(weights == nullptr ? gradient : gradient.times(weights[i]));
      sum.store(to, span);
      if (++tallies[key] % block_terms == 0) [[unlikely]]
        carry_block(tallies[key], to, span);
    };
    const float* from = bags.row_in(gradients, f, 0, offsets[0]) + first;
    if (is_jagged) {
      for (index_t i = offsets[0]; i <= last; ++i, from += feature.width) add(i, load(from));
      return;
    }
    const auto gradient_of = [&](index_t b) __attribute__((always_inline)) {
      Row::prefetch(from + lesser(b + ahead, samples - 1) * stride, span);
      const Row gradient = load(from + b * stride);
      return feature.kind == feature_kind::mean ? gradient.times(bags.scales[f * samples + b]) : gradient;
    };
    if constexpr (sizeof(Row) <= 32) {
      if (is_pooled && weights == nullptr && last - offsets[0] >= 2 * samples) {
        samples_.reserve<std::uint8_t>(last + 1 - offsets[0] + stroke);
        Row tile[tile_samples];
        for (index_t b = 0; b < samples; b += tile_samples) {
          const index_t count = lesser(tile_samples, samples - b);
          for (index_t k = 0; k < count; ++k) tile[k] = gradient_of(b + k);
          add_tile(bags, offsets + b, count, tile, sums + first, span);
        }
        return;
      }
    }
    for (index_t b = 0; b < samples; ++b) {
      const float* row = from + b * stride;
      const float* later = from + lesser(b + ahead, samples - 1) * stride;
      const index_t start = offsets[b];
      const index_t stop = offsets[b + 1];
      if (is_pooled) {
        const Row gradient = gradient_of(b);
        for (index_t i = start; i < stop; ++i) add(i, gradient);
      } else {
        prefetch_bytes(later, (index_t{feature.length} * feature.width - first) * index_t{sizeof(float)});
        for (index_t i = start; i < stop; ++i) add(i, load(row + (i - start) * feature.width));
      }
    }
  }

  buffer tallies_;
  buffer samples_;           // within a tile, of each of its ids
  std::vector<float*> hot_;  // the sums of the keys that have a total
  std::vector<float> totals_;
};

}  // namespace meshax::detail
