#pragma once

// A GPU's steps that turn the wanted rows into a batch's results.

#include <meshax/core/group.hpp>
#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/gpu/row_part.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax::detail {

/// A thread has one part of a row of the matrix, so that no lane idles whatever the widths are. It takes several
/// samples in step, which keeps as many loads in flight for one-hot features as for bags.
template <class Platform, class T>
struct pool_parts_step {
  static constexpr int in_flight = 4;
  using sums = columns<float, 4>;
  using warp = typename Platform::kernels::warp;

  bag_arrays bags;
  const T* rows;
  batch_floats<float> out;
  index_t parts;    // of a row of the matrix
  bool is_aligned;  // as in row_part, of the matrix

  /// Whole warps.
  MESHAX_HOST_DEVICE index_t count() const {
    return ceil_div(ceil_div(bags.samples, in_flight) * parts, warp_threads) * warp_threads;
  }

  MESHAX_DEVICE void operator()(index_t item) const {
    const index_t first_sample = item / parts * in_flight;
    const matrix_part own = bags.plan.matrix_parts[item % parts];
    const feature_facts feature = bags.plan.features[own.feature];
    const id_index position = own.number / row_part::count_in(feature.width);
    const row_part part{feature.width, own.number - position * row_part::count_in(feature.width)};
    const index_t first_bag = own.feature * bags.samples + first_sample;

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
    sums totals[in_flight] = {};
    sums blocks[in_flight] = {};
    MESHAX_DETAIL_ROLLED
    for (id_index k = 0; k < longest; ++k) {
      add_rows(starts, counts, k, part, feature.weighted, blocks);
      if ((k + 1) % block_terms != 0) continue;
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        for (int c = 0; c < 4; ++c) carry(blocks[r].at[c], totals[r].at[c]);
      }
    }
    const bool shares = !is_aligned && part.is_adjacent();
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) {
      float* to = nullptr;
      sums result{};
      if (first_sample + r < bags.samples) {
        const float scale = feature.kind == feature_kind::mean ? bags.scales[first_bag + r] : 1.0F;
        for (int c = 0; c < 4; ++c) result.at[c] = (totals[r].at[c] + blocks[r].at[c]) * scale;
        float* row = out.matrix + (first_sample + r) * out.stride + feature.column + index_t{position} * feature.width;
        if (shares) {
          to = row + index_t{4} * part.number;
        } else {
          part.store(result, row);
        }
      }
      if (!is_aligned) store_together(result, to);
    }
  }

  /// The k-th of each bag.
  MESHAX_DEVICE void add_rows(const id_index (&starts)[in_flight], const id_index (&counts)[in_flight], id_index k,
                              row_part part, bool weighted, sums (&to)[in_flight]) const {
    id_index keys[in_flight];
    float factors[in_flight];
    index_t places[in_flight];
    columns<T, 4> values[in_flight];
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) {
      keys[r] = k < counts[r] ? bags.links[starts[r] + k] : no_id;
      factors[r] = k < counts[r] && weighted ? bags.weights[starts[r] + k] : 1.0F;
    }
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) places[r] = keys[r] == no_id ? 0 : bags.key_rows[keys[r]].place();
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) values[r] = keys[r] == no_id ? columns<T, 4>{} : part.load(rows + places[r]);
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < in_flight; ++r) {
      for (int c = 0; c < 4; ++c) to[r].at[c] += factors[r] * static_cast<float>(values[r].at[c]);
    }
  }

  /// Stores each lane's four adjacent columns at any address, or nowhere for null. Four lanes store one lane's, so each
  /// access fills its sectors. The whole warp makes the call.
  MESHAX_DEVICE static void store_together(const sums values, float* to) {
    struct place {
      float* first;
    };
    const int column = warp::rank() % 4;
    MESHAX_DETAIL_ROLLED
    for (int from = warp::rank() / 4; from < warp_threads; from += warp_threads / 4) {
      float value = 0;
      MESHAX_DETAIL_UNROLLED
      for (int c = 0; c < 4; ++c) {
        const float theirs = warp::shuffle(values.at[c], from);
        value = c == column ? theirs : value;
      }
      if (float* first = warp::shuffle(place{to}, from).first) first[column] = value;
    }
  }
};

template <class T>
struct copy_sequences_step {
  bag_arrays bags;
  const id_index* id_bags;
  const T* rows;
  batch_floats<float> out;
  bool is_aligned;  // as in row_part, of the sequences

  struct sequence_row {
    const T* from;
    float* to;
    float factor;
    id_index width;
  };

  MESHAX_DEVICE id_index feature_of(index_t i) const { return id_bags[i] / static_cast<id_index>(bags.samples); }

  MESHAX_DEVICE id_index parts(index_t i) const {
    const feature_facts& feature = bags.plan.features[feature_of(i)];
    return feature.kind == feature_kind::jagged ? row_part::count_in(feature.width) : 0;
  }

  MESHAX_DEVICE sequence_row fetch(index_t i) const {
    const id_index f = feature_of(i);
    const feature_facts& feature = bags.plan.features[f];
    const id_index key = bags.links[i];
    return {key == no_id ? nullptr : rows + bags.key_rows[key].place(), bags.row_in(out, f, 0, i),
            feature.weighted ? bags.weights[i] : 1.0F, feature.width};
  }

  template <class Team>
  MESHAX_DEVICE void operator()(const sequence_row& row, const Team& team) const {
    for (row_part part{row.width, static_cast<id_index>(team.rank()), is_aligned}; part.exists();
         part.number += team.size()) {
      const columns<T, 4> values = row.from == nullptr ? columns<T, 4>{} : part.load(row.from);
      columns<float, 4> scaled;
      for (int c = 0; c < 4; ++c) scaled.at[c] = row.factor * static_cast<float>(values.at[c]);
      part.store(scaled, row.to);
    }
  }
};

}  // namespace meshax::detail
