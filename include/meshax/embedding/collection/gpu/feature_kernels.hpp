#pragma once

// A GPU's steps over a batch's features: pooling, and what sum_by_key needs to add up their gradients.

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/lookup/id_gradients.hpp>
#include <meshax/primitives/columns.hpp>
#include <meshax/primitives/sums.hpp>
#include <meshax/primitives/unroll.hpp>

namespace meshax::detail {

/// A thread has N columns of the matrix, so that no lane idles whatever the widths are. It takes several samples in
/// step, which keeps as many loads in flight for one-hot features as for bags.
template <class T, int N>
struct pool_columns_step {
  static constexpr int in_flight = 4;

  bag_arrays bags;
  const T* rows;
  batch_floats<float> out;

  MESHAX_HOST_DEVICE index_t count() const { return ceil_div(bags.samples, in_flight) * (out.columns / N); }

  MESHAX_DEVICE void operator()(index_t item) const {
    const index_t group = item / (out.columns / N);
    const index_t column = (item - group * (out.columns / N)) * N;
    const index_t first_sample = group * in_flight;
    const id_index f = bags.plan.column_features[column];
    const feature_facts feature = bags.plan.features[f];
    const auto within = static_cast<id_index>(column - feature.column);
    const id_index position = within / feature.width;
    const id_index j = within - position * feature.width;
    const index_t first_bag = f * bags.samples + first_sample;

    id_index starts[in_flight];
    id_index counts[in_flight];
    id_index longest = 0;
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) {
      const bool exists = first_sample + r < bags.samples;
      starts[r] = exists ? bags.offsets[first_bag + r] : 0;
      counts[r] = exists ? bags.offsets[first_bag + r + 1] - starts[r] : 0;
      if (feature.kind == feature_kind::padded) {
        starts[r] += position;
        counts[r] = position < counts[r] ? 1 : 0;
      }
      longest = counts[r] > longest ? counts[r] : longest;
    }
    columns<float, N> totals[in_flight] = {};
    columns<float, N> blocks[in_flight] = {};
    MESHAX_DETAIL_ROLLED
    for (id_index k = 0; k < longest; ++k) {
      add_rows(starts, counts, k, j, feature.weighted, blocks);
      if ((k + 1) % block_terms != 0) continue;
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        for (int c = 0; c < N; ++c) carry(blocks[r].at[c], totals[r].at[c]);
      }
    }
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) {
      if (first_sample + r >= bags.samples) continue;
      const float scale = feature.kind == feature_kind::mean ? bags.scales[first_bag + r] : 1.0F;
      for (int c = 0; c < N; ++c) totals[r].at[c] = (totals[r].at[c] + blocks[r].at[c]) * scale;
      totals[r].store(out.matrix + (first_sample + r) * out.stride + column);
    }
  }

  /// The k-th of each bag.
  MESHAX_DEVICE void add_rows(const id_index (&starts)[in_flight], const id_index (&counts)[in_flight], id_index k,
                              id_index j, bool weighted, columns<float, N> (&sums)[in_flight]) const {
    id_index keys[in_flight];
    float factors[in_flight];
    index_t places[in_flight];
    columns<T, N> values[in_flight];
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) {
      keys[r] = k < counts[r] ? bags.links[starts[r] + k] : no_id;
      factors[r] = k < counts[r] && weighted ? bags.weights[starts[r] + k] : 1.0F;
    }
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) places[r] = keys[r] == no_id ? 0 : bags.key_rows[keys[r]].place();
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r)
      values[r] = keys[r] == no_id ? columns<T, N>{} : columns<T, N>::load(rows + places[r] + j);
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) {
      for (int c = 0; c < N; ++c) sums[r].at[c] += factors[r] * static_cast<float>(values[r].at[c]);
    }
  }
};

template <class T, int N>
struct copy_sequences_step {
  bag_arrays bags;
  const id_index* id_bags;
  const T* rows;
  batch_floats<float> out;

  MESHAX_DEVICE void operator()(index_t i, index_t lane, index_t lanes) const {
    const id_index f = id_bags[i] / static_cast<id_index>(bags.samples);
    const feature_facts feature = bags.plan.features[f];
    if (feature.kind != feature_kind::jagged) return;
    const id_index key = bags.links[i];
    const T* row = key == no_id ? nullptr : rows + bags.key_rows[key].place();
    const float factor = feature.weighted ? bags.weights[i] : 1.0F;
    float* to = bags.row_in(out, f, 0, i);
    for (index_t j = lane * N; j < feature.width; j += lanes * N) {
      const columns<T, N> values = row == nullptr ? columns<T, N>{} : columns<T, N>::load(row + j);
      columns<float, N> scaled;
      for (int c = 0; c < N; ++c) scaled.at[c] = factor * static_cast<float>(values.at[c]);
      scaled.store(to + j);
    }
  }
};

struct alignas(8) gradient_source {
  const float* row;
  float factor;
  float limit;
  id_index width;  // zero for padding
};

struct list_sources_step {
  bag_arrays bags;
  const id_index* id_bags;
  batch_floats<const float> gradients;
  const float* limits;
  id_index padding_key;
  gradient_source* sources;
  id_index* keys;

  MESHAX_DEVICE void operator()(index_t i) const {
    const id_index bag = id_bags[i];
    const id_index f = bag / static_cast<id_index>(bags.samples);
    const feature_facts feature = bags.plan.features[f];
    const id_index key = bags.links[i];
    const float scale = feature.kind == feature_kind::mean ? bags.scales[bag] : 1.0F;
    sources[i] = {bags.row_in(gradients, f, bag - f * bags.samples, i),
                  feature.weighted ? scale * bags.weights[i] : scale, limits[feature.slot],
                  key == no_id ? 0 : feature.width};
    keys[i] = key == no_id ? padding_key : key;
  }
};

/// What sum_by_key reads. A row is zeros past its width.
struct listed_gradients {
  using value_type = float;
  static constexpr float limit = unclipped;  // Each has its own.

  const gradient_source* sources;

  MESHAX_DEVICE static id_index row_number(id_index i) { return i; }
  MESHAX_DEVICE float factor(id_index i) const { return sources[i].factor; }

  template <int N>
  MESHAX_DEVICE columns<float, N> load(id_index i, index_t j) const {
    const gradient_source source = sources[i];
    columns<float, N> values = j < source.width ? columns<float, N>::load(source.row + j) : columns<float, N>{};
    for (int c = 0; c < N; ++c) values.at[c] = clipped(values.at[c], source.limit);
    return values;
  }
};

/// Where it puts the sums.
struct placed_sums {
  const key_row* key_rows;
  float* sums;

  MESHAX_DEVICE static id_index locate(index_t key) { return static_cast<id_index>(key); }

  template <int N>
  MESHAX_DEVICE key_row fetch(id_index key, index_t /*j*/) const {
    return key_rows[key];
  }

  template <int N>
  MESHAX_DEVICE void put(index_t /*key*/, id_index /*place*/, index_t j, key_row row, columns<float, N> sum) const {
    if (j < row.width()) sum.store(sums + row.place() + j);
  }
};

}  // namespace meshax::detail
