#pragma once

// On a CPU, adds each id's gradient to its key's sum. It takes a table at a time, so that the sums stay in the cache.

#include <algorithm>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/cpu/key_sums.hpp>
#include <meshax/embedding/collection/cpu/number_keys.hpp>
#include <meshax/embedding/collection/cpu/row_parts.hpp>
#include <meshax/lookup/id_gradients.hpp>

namespace meshax::detail {

/// A template, so that only a program with a collection on CPUs compiles the loops.
template <class Platform>
class host_summing {
 public:
  explicit host_summing(const std::shared_ptr<device_backend>& backend) : scratch_(backend) {}

  void run(const batch_state& batch, const batch_floats<const float>& gradients, const float* limits, float* sums) {
    const bag_arrays bags = batch.bags();
    const index_t* starts = batch.host_pieces[piece_layout::wanted_starts];
    tables_.clear();
    const auto list_table = [&](index_t slot, std::span<const id_index> features) {
      const index_t first = tables_.empty() ? 0 : tables_.back().keys.stop;
      interval keys{first, first};
      for (index_t owner = 0; owner < bags.plan.shards_of(slot); ++owner) {
        const index_t bin = bags.plan.bin_of(slot, owner);
        keys.stop += starts[bin + 1] - starts[bin];
      }
      if (keys.size() > 0) tables_.push_back({slot, features, keys});
    };
    for (const bool early : {true, false}) for_each_table(batch, early, list_table);
    // Neighbours in the matrix share the lines of its gradients.
    std::ranges::sort(tables_, {}, [](const summed_table& table) { return table.features[0]; });
    for (const summed_table& table : tables_) {
      const auto add_columns = [&]<class Row>(std::type_identity<Row>, index_t first, index_t span) {
        const summed_columns columns{batch, table.slot, table.keys, sums, first, span};
        const key_sums<Row> to(columns, scratch_);
        for (const id_index f : table.features)
          add_feature<Row>(bags, gradients, f, batch.is_one_hot(f), limits[table.slot], to, first, span);
        to.finish();
      };
      for_each_part(bags.plan.slots[table.slot].width, add_columns);
    }
  }

 private:
  struct summed_table {
    index_t slot;
    std::span<const id_index> features;
    interval keys;  // by number
  };

  template <class Row>
  [[gnu::noinline]] static void add_feature(const bag_arrays& bags, const batch_floats<const float>& gradients,
                                            index_t f, bool is_one_hot, float limit, const key_sums<Row> sums,
                                            index_t first, index_t span) {
    constexpr index_t ahead = 16;
    const feature_facts feature = bags.plan.features[f];
    const id_index* offsets = bags.offsets + f * bags.samples;
    const id_index* links = bags.links;
    const float* weights = feature.weighted ? bags.weights : nullptr;
    const index_t samples = bags.samples;
    const index_t last = index_t{offsets[samples]} - 1;
    const bool is_pooled = feature.kind == feature_kind::sum || feature.kind == feature_kind::mean;
    const bool is_jagged = feature.kind == feature_kind::jagged;
    const index_t stride = gradients.stride;
    if (last < offsets[0]) return;

    const auto load = [&](const float* from) __attribute__((always_inline)) {
      if (limit == unclipped) return Row::load(from, span);
      float bounded[sizeof(Row) / sizeof(float)] = {};
      for (index_t j = 0; j < span; ++j) bounded[j] = clipped(from[j], limit);
      return Row::load(&bounded[0], span);
    };
    const auto add = [&](index_t i, const Row& gradient) __attribute__((always_inline)) {
      if (const id_index later = links[lesser(i + ahead, last)]; later != no_id) sums.prefetch(later);
      if (links[i] != no_id) sums.add(links[i], weights == nullptr ? gradient : gradient.times(weights[i]));
    };
    const float* from = bags.row_in(gradients, f, 0, offsets[0]) + first;
    if (is_jagged) {
      for (index_t i = offsets[0]; i <= last; ++i, from += feature.width) add(i, load(from));
      return;
    }
    const auto gradient_of = [&](index_t b) __attribute__((always_inline)) {
      const Row gradient = load(from + b * stride);
      return feature.kind == feature_kind::mean ? gradient.times(bags.scales[f * samples + b]) : gradient;
    };
    if constexpr (sums_in_doubles<Row>) {
      if (is_pooled && weights == nullptr && is_one_hot && limit == unclipped)
        return sums.add_each(links + offsets[0], samples, from, stride);
      if (is_pooled && weights == nullptr)
        return sums.add_bags(links, bags.offsets[bags.plan.feature_count * samples], offsets, samples, from, stride,
                             gradient_of);
    }
    for (index_t b = 0; b < samples; ++b) {
      const float* row = from + b * stride;
      const float* later = from + lesser(b + ahead, samples - 1) * stride;
      const index_t start = offsets[b];
      const index_t stop = offsets[b + 1];
      if (is_pooled) {
        Row::prefetch(later, span);
        const Row gradient = gradient_of(b);
        for (index_t i = start; i < stop; ++i) add(i, gradient);
      } else {
        prefetch_bytes(later, (index_t{feature.length} * feature.width - first) * index_t{sizeof(float)});
        for (index_t i = start; i < stop; ++i) add(i, load(row + (i - start) * feature.width));
      }
    }
  }

  std::vector<summed_table> tables_;
  sum_scratch scratch_;
};

}  // namespace meshax::detail
