#pragma once

// An optimiser's step on the records of some keys.

#include <cstdint>

#include <meshax/embedding/records.hpp>
#include <meshax/embedding/step_row.hpp>
#include <meshax/lookup/id_gradients.hpp>

namespace meshax::detail {

/// The step for a list of keys with known entries. Unless it needs whole rows, it is also an outlet for sum_by_key.
template <class Key, class T, class Stepper>
struct record_update {
  record_layout layout;
  segmented_rows records;
  const Key* keys;
  const id_index* entries;
  Stepper stepper;
  std::uint64_t salt;  // from the seed and the step

  /// To sum_by_key, no_id would mean a sum that is not yet whole.
  static constexpr id_index refused = erased_entry;

  MESHAX_HOST_DEVICE id_index locate(index_t i) const { return entries[i] < refused ? entries[i] : refused; }
  MESHAX_HOST_DEVICE std::byte* record(id_index entry) const { return records[entry]; }
  MESHAX_HOST_DEVICE stepped_row<T> row(index_t i, id_index entry) const {
    std::byte* start = record(entry);
    return {reinterpret_cast<T*>(start), layout.state_in(start), layout.width,
            short_float<T> ? rounding_noise<T>(static_cast<std::uint64_t>(keys[i]), salt) : 0};
  }

  template <int N>
  MESHAX_HOST_DEVICE columns<T, N> fetch(id_index entry, index_t j) const {
    return entry == refused ? columns<T, N>{} : columns<T, N>::load(reinterpret_cast<const T*>(record(entry)) + j);
  }

  template <int N>
  MESHAX_HOST_DEVICE void put(index_t i, id_index entry, index_t j, columns<T, N> values, columns<float, N> sum) const {
    if (entry != refused) stepper.step_columns(row(i, entry), j, values, sum);
  }
};

template <class Update, int N>
struct update_step {
  static constexpr bool takes_team = true;

  Update update;
  const id_index* repeats;  // as chain_repeats leaves them, or null if the keys are distinct
  const float* gradients;
  float limit;  // on each gradient, before the repeats are summed

  upcoming needs(index_t i) const {
    return {update.record(update.entries[i] == no_id ? 0 : update.entries[i]), update.layout.bytes};
  }

  template <class Team>
  MESHAX_HOST_DEVICE void operator()(index_t i, const Team& team) const {
    const id_index entry = update.entries[i];
    if (entry == no_id) return;
    if ((repeats == nullptr || repeats[i] == no_id) && limit == unclipped) {
      update.stepper.template step_row<N>(team, update.row(i, entry), as_given{gradients + i * update.layout.width});
    } else {
      update.stepper.template step_row<N>(team, update.row(i, entry),
                                          summed{gradients, repeats, update.layout.width, limit, i});
    }
  }

  struct as_given {
    const float* row;

    MESHAX_HOST_DEVICE columns<float, N> operator()(index_t j) const { return columns<float, N>::load(row + j); }
  };

  /// In double, so that the error does not grow with the count of repeats.
  struct summed {
    const float* rows;
    const id_index* next;
    index_t width;
    float bound;
    index_t first;

    MESHAX_HOST_DEVICE columns<float, N> operator()(index_t j) const {
      double sums[N] = {};
      for (auto i = static_cast<id_index>(first); i != no_id; i = next == nullptr ? no_id : next[i]) {
        const auto part = columns<float, N>::load(rows + i * width + j);
        for (int c = 0; c < N; ++c) sums[c] += clipped(part.at[c], bound);
      }
      columns<float, N> total;
      for (int c = 0; c < N; ++c) total.at[c] = static_cast<float>(sums[c]);
      return total;
    }
  };
};

}  // namespace meshax::detail
