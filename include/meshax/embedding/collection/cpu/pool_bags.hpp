#pragma once

// On a CPU, pools some samples of one feature, given the address of each id's row.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/embedding/collection/cpu/row_parts.hpp>
#include <meshax/lookup/cpu/add_scaled.hpp>

namespace meshax::detail {

/// One feature's part of a tile.
template <class T>
struct pooled_part {
  static constexpr index_t most_ahead = 48;
  static constexpr index_t most_samples = 256;  // if it has offsets
  static constexpr index_t short_bag = 8;       // ids, on average

  const T* const* rows;     // of its first id; those of most_ahead more ids follow its last
  const id_index* offsets;  // null if each id has a row of `out` to itself
  const float* weights;     // of its first id, or null
  const float* scales;
  const id_index* upcoming;  // to fetch, an item for each id
  index_t samples;
  index_t longest;  // bag
  index_t width;
  index_t length;  // of a sequence; zero for a bag
  float* out;
  index_t stride;
};

template <class T>
[[gnu::noinline]] void pool_long_bag(const T* const* rows, const float* weights, index_t count, index_t first_column,
                                     index_t span, float scale, float* out) {
  float block[128];
  std::fill_n(out, span, 0.0F);
  add_in_blocks(out, block, span, 0, count, [&](float* to, index_t first, index_t stop) {
    for (index_t i = first; i < stop; ++i) {
      prefetch_bytes(rows[i + 16] + first_column, span * index_t{sizeof(T)});
      add_scaled(to, rows[i] + first_column, weights == nullptr ? 1.0F : weights[i], span);
    }
  });
  for (index_t j = 0; j < span; ++j) out[j] *= scale;
}

/// The end of each bag would cost more than its sums, so one loop takes the ids of all. `row(i)` is unweighted.
template <class Row, class T, class RowOf>
[[gnu::always_inline]] inline void pool_short_bags(const pooled_part<T>& part, const RowOf& row, float* out,
                                                   index_t span) {
  std::uint8_t bag_of[pooled_part<T>::most_samples * stroke];
  Row totals[pooled_part<T>::most_samples];
  const id_index start = part.offsets[0];
  for (index_t b = 0; b < part.samples; ++b) {
    std::memset(bag_of + (part.offsets[b] - start), static_cast<int>(b), stroke);
    totals[b] = Row{};
  }
  upcoming_rows<Row> results{out, part.stride, part.samples, span};
  const index_t count = part.offsets[part.samples] - start;
  index_t i = 0;
  for (; i + 8 <= count; i += 8) {
    __builtin_prefetch(part.upcoming + i);
    results.fetch_one();
    for_each_unrolled(8, [&](index_t k) __attribute__((always_inline)) { totals[bag_of[i + k]].add(row(i + k)); });
  }
  for (; i < count; ++i) totals[bag_of[i]].add(row(i));
  for (index_t b = 0; b < part.samples; ++b) {
    results.fetch_one();
    (part.scales == nullptr ? totals[b] : totals[b].times(part.scales[b])).store(out + b * part.stride, span);
  }
}

template <class Row, class T>
[[gnu::noinline]] void pool_columns(const pooled_part<T> part, index_t first, index_t span) {
  if constexpr (sizeof(Row) < MESHAX_SIMD_BYTES) first = 0;  // It is the whole row.
  constexpr index_t ahead = sizeof(Row) <= 64 ? pooled_part<T>::most_ahead : sizeof(Row) <= 128 ? 32 : 16;
  const auto row = [&](index_t i) __attribute__((always_inline)) {
    Row::prefetch(part.rows[i + ahead] + first, span);
    return Row::load(part.rows[i] + first, span);
  };
  const auto weighted = [&](index_t i) __attribute__((always_inline)) {
    return part.weights == nullptr ? row(i) : row(i).times(part.weights[i]);
  };
  float* out = part.out + first;
  const auto fetch_for = [&](index_t b, index_t i) __attribute__((always_inline)) {
    __builtin_prefetch(part.upcoming + i);
    if constexpr (sizeof(Row) <= 32) __builtin_prefetch(out + lesser(16, part.samples - 1 - b) * part.stride, 1);
  };
  if (part.offsets == nullptr) {
    for (index_t i = 0; i < part.samples; ++i, out += part.stride) {
      fetch_for(i, i);
      weighted(i).store(out, span);
    }
    return;
  }
  if constexpr (sizeof(Row) <= 64) {
    if (part.length == 0 && part.weights == nullptr && part.longest <= stroke &&
        part.offsets[part.samples] - part.offsets[0] <= pooled_part<T>::short_bag * part.samples)
      return pool_short_bags<Row>(part, row, out, span);
  }
  index_t i = 0;
  for (index_t b = 0; b < part.samples; ++b, out += part.stride) {
    const index_t count = part.offsets[b + 1] - part.offsets[b];
    const index_t stop = i + count;
    fetch_for(b, i);
    if (part.length != 0) {
      for (index_t j = 0; j < count; ++j) weighted(i + j).store(out + j * part.width, span);
      for (index_t j = count; j < part.length; ++j) Row{}.store(out + j * part.width, span);
    } else if (count > block_terms) {
      pool_long_bag(part.rows + i, part.weights == nullptr ? nullptr : part.weights + i, count, first, span,
                    part.scales == nullptr ? 1.0F : part.scales[b], out);
    } else {
      Row total{};
      if (part.weights == nullptr) {
        for (; i < stop; ++i) total.add(row(i));
      } else {
        for (; i < stop; ++i) total.add(row(i).times(part.weights[i]));
      }
      (part.scales == nullptr ? total : total.times(part.scales[b])).store(out, span);
    }
    i = stop;
  }
}

}  // namespace meshax::detail
