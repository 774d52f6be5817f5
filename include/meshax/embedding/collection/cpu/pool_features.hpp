#pragma once

// On a CPU, pools a *tile* at a time: some samples of a *strip* of neighbouring features. It first lists the address
// of each id's row, so that the sums can fetch far ahead. A large result goes past the cache, in whole lines.

#include <algorithm>
#include <vector>

#include <meshax/core/streaming_stores.hpp>
#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/cpu/pool_bags.hpp>

namespace meshax::detail {

/// `find(feature, ids, zeros, rows)` gives the address of each id's row, or `zeros` for one that has none. It
/// returns the list with an item for each id that it has read, or null, so that the next tile's can be fetched.
template <class T>
using row_finder = function_ref<const id_index*(index_t, interval, const T*, const T**)>;

/// The ends that are not whole lines go through the cache.
inline void stream_row(float* to, const float* from, index_t count) {
  constexpr index_t line = cache_line_bytes / sizeof(float);
  const index_t head = lesser(count, static_cast<index_t>((0 - address_of(to)) % cache_line_bytes / sizeof(float)));
  const index_t body = (count - head) / line * line;
  std::copy_n(from, head, to);
  stream_lines(as_bytes(to + head), as_bytes(from + head), body * sizeof(float));
  std::copy_n(from + head + body, count - head - body, to + head + body);
}

template <class T>
class host_pooling {
 public:
  explicit host_pooling(const std::shared_ptr<device_backend>& backend) : rows_(backend), tile_(backend) {}

  /// Allocates all that `run` needs.
  void prepare(const batch_state& batch) {
    lists_.resize(batch.plan->on_host.feature_count);
    zeros_.resize(batch.plan->widest);
    rows_.reserve<const void*>(batch.ids + pooled_part<T>::most_ahead);
    tile_.reserve<float>(greater(tile_floats, batch.plan->columns));
  }

  const T* zeros() const { return zeros_.data(); }

  void run(const batch_state& batch, row_finder<T> find, const batch_floats<float>& out) {
    if (batch.samples == 0) return;
    const bag_arrays bags = batch.bags();
    const bool is_large = batch.samples * out.columns * index_t{sizeof(float)} >= index_t{4} << 20;
    for (interval strip{0, 0}; strip.stop < bags.plan.feature_count;) {
      strip = next_strip(batch, strip.stop, out);
      const index_t first_column = bags.plan.features[strip.start].column;
      const index_t columns = column_after(bags.plan.features[strip.stop - 1]) - first_column;
      const index_t height = std::clamp<index_t>(tile_floats / greater(columns, 1), 1, pooled_part<T>::most_samples);
      const bool streams = is_large && columns >= least_streamed_columns;
      for (index_t first = 0; first < batch.samples; first += height) {
        const interval samples{first, lesser(first + height, batch.samples)};
        float* corner = out.matrix + first * out.stride + first_column;
        // pool_columns fetches the lines of a narrower strip as it goes.
        for (index_t b = 0; is_large && b < samples.size() && columns > 8; ++b)
          prefetch_ends(corner + b * out.stride, columns);
        if (!streams) {
          pool_tile(batch, bags, find, strip, samples, corner, out.stride, out.sequences.data);
          continue;
        }
        pool_tile(batch, bags, find, strip, samples, tile_.as<float>(), columns, out.sequences.data);
        for (index_t b = 0; b < samples.size(); ++b)
          stream_row(corner + b * out.stride, tile_.as<float>() + b * columns, columns);
      }
    }
    if (is_large) finish_streaming();
  }

 private:
  static constexpr index_t tile_floats = 8192;
  static constexpr index_t strip_columns = 128;
  static constexpr index_t strip_ids = 12;  // of a sample
  static constexpr index_t least_streamed_columns = 32;

  static index_t column_after(const feature_facts& feature) {
    return feature.column + index_t{feature.length} * feature.width;
  }

  /// Narrow, so that few tables share the cache, and if possible ending with a line.
  static interval next_strip(const batch_state& batch, index_t first, const batch_floats<float>& out) {
    const plan_arrays& plan = batch.plan->on_host;
    for (index_t f = first; f < plan.feature_count; ++f) {
      const index_t stop = column_after(plan.features[f]);
      const bool ends_line = (address_of(out.matrix + stop) | out.stride * sizeof(float)) % cache_line_bytes == 0;
      const index_t ids = batch.first_ids[f + 1] - batch.first_ids[first];
      const bool is_full = stop - plan.features[first].column >= (ends_line ? 1 : 2) * strip_columns;
      if (is_full || ids >= greater(8192, strip_ids * batch.samples)) return {first, f + 1};
    }
    return {first, plan.feature_count};
  }

  [[gnu::always_inline]] static void prefetch_ends(float* row, index_t columns) {
    if (address_of(row) % cache_line_bytes != 0) __builtin_prefetch(row, 1);
    if (address_of(row + columns) % cache_line_bytes != 0) __builtin_prefetch(row + columns - 1, 1);
  }

  void pool_tile(const batch_state& batch, const bag_arrays& bags, row_finder<T> find, interval strip, interval samples,
                 float* corner, index_t stride, float* sequences) {
    const auto ids_of = [&](index_t f) {
      const id_index* offsets = bags.offsets + f * bags.samples;
      return interval{offsets[samples.start], offsets[samples.stop]};
    };
    const T** rows = rows_.as<const T*>();
    const T** next = rows;
    for (index_t f = strip.start; f < strip.stop; next += ids_of(f++).size())
      lists_[f] = find(f, ids_of(f), zeros_.data(), next);
    std::fill_n(next, pooled_part<T>::most_ahead, zeros_.data());
    for (index_t f = strip.start; f < strip.stop; rows += ids_of(f++).size()) {
      const feature_facts& feature = bags.plan.features[f];
      const interval ids = ids_of(f);
      const index_t first_bag = f * bags.samples + samples.start;
      const auto* upcoming = reinterpret_cast<const id_index*>(rows);  // in the cache already
      if (lists_[f] != nullptr) upcoming = lists_[f] + lesser(ids.stop, batch.ids - ids.size());
      pooled_part<T> part{.rows = rows,
                          .offsets = bags.offsets + first_bag,
                          .weights = feature.weighted ? bags.weights + ids.start : nullptr,
                          .scales = feature.kind == feature_kind::mean ? bags.scales + first_bag : nullptr,
                          .upcoming = upcoming,
                          .samples = samples.size(),
                          .longest = batch.longest_bags[f],
                          .width = feature.width,
                          .length = feature.kind == feature_kind::padded ? feature.length : 0,
                          .out = corner + (feature.column - bags.plan.features[strip.start].column),
                          .stride = stride};
      if (feature.length == 1 && batch.is_one_hot(f)) part.offsets = nullptr;
      if (feature.kind == feature_kind::jagged) {
        if (ids.size() == 0) continue;
        part.offsets = nullptr;
        part.samples = ids.size();
        part.out = bags.row_in(batch_floats<float>{.sequences = {sequences}}, f, 0, ids.start);
        part.stride = feature.width;
      }
      for_each_part(feature.width, [&]<class Row>(std::type_identity<Row>, index_t first, index_t span) {
        pool_columns<Row>(part, first, span);
      });
    }
  }

  buffer rows_;
  buffer tile_;
  std::vector<T> zeros_;
  std::vector<const id_index*> lists_;  // that row_finder gave for each feature
};

}  // namespace meshax::detail
