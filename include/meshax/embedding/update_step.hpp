#pragma once

// An optimiser's step on the records of some keys.

#include <cstdint>
#include <cstring>

#include <meshax/core/element_types.hpp>
#include <meshax/embedding/records.hpp>

namespace meshax::detail {

/// One of the two 16-bit floats around `value`, with chances that make `value` the mean. `noise` has 16 random bits,
/// as many as a float has beyond a bfloat16.
template <short_float T>
MESHAX_HOST_DEVICE T round_stochastically(float value, std::uint32_t noise) {
  T rounded = static_cast<T>(value);
  const auto nearest = static_cast<float>(rounded);
  std::uint16_t bits = 0;
  memcpy(&bits, static_cast<const void*>(&rounded), sizeof(bits));
  const auto other_bits = static_cast<std::uint16_t>(bits + (fabsf(value) > fabsf(nearest) ? 1 : -1));
  memcpy(static_cast<void*>(&rounded), &other_bits, sizeof(bits));
  // This is zero or NaN if either neighbour is not finite, which keeps the nearest.
  const float chance = (value - nearest) / (static_cast<float>(rounded) - nearest);
  if (chance * 0x1p16F > static_cast<float>(noise) + 0.5F) bits = other_bits;
  memcpy(static_cast<void*>(&rounded), &bits, sizeof(bits));
  return rounded;
}

/// The step for a list of keys with known entries. It is also an outlet for sum_by_key.
template <class Key, class T, class Rule>
struct record_update {
  record_layout layout;
  std::byte* records;
  const Key* keys;
  const id_index* entries;
  Rule rule;
  std::uint64_t salt;  // from the seed and the step

  MESHAX_HOST_DEVICE id_index locate(index_t i) const { return entries[i]; }
  MESHAX_HOST_DEVICE std::byte* record(id_index entry) const { return records + entry * layout.bytes; }
  MESHAX_HOST_DEVICE std::uint64_t noise_of(index_t i) const {
    return short_float<T> ? mix(mix(static_cast<std::uint64_t>(keys[i])) + salt) : 0;
  }

  template <int N>
  MESHAX_HOST_DEVICE columns<T, N> fetch(id_index entry, index_t j) const {
    return columns<T, N>::load(reinterpret_cast<const T*>(record(entry)) + j);
  }

  template <int N>
  MESHAX_HOST_DEVICE void put(index_t i, id_index entry, index_t j, columns<T, N> values, columns<float, N> sum) const {
    apply(record(entry), j, values, sum, noise_of(i));
  }

  template <int N>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void apply(std::byte* to, index_t j, columns<T, N> values,
                                                       columns<float, N> gradient,
                                                       [[maybe_unused]] std::uint64_t start) const {
    float* state = std::is_same_v<Rule, sgd_rule> ? nullptr : layout.state_in(to) + j;
    const auto change = rule(gradient, state, layout.width);
    if constexpr (short_float<T>) {
      // Four columns share a hash, whatever N is.
      std::uint64_t noise = mix(start + static_cast<std::uint64_t>(j / 4)) >> (j % 4 * 16);
      for (int c = 0; c < N; ++c, noise >>= 16) {
        values.at[c] = round_stochastically<T>(static_cast<float>(values.at[c]) - change.at[c],
                                               static_cast<std::uint32_t>(noise & 0xffff));
      }
    } else {
      for (int c = 0; c < N; ++c) values.at[c] -= change.at[c];
    }
    values.store(reinterpret_cast<T*>(to) + j);
  }
};

template <class Update, int N>
struct update_step {
  Update update;
  const id_index* repeats;  // as chain_repeats leaves them, or null if the keys are distinct
  const float* gradients;

  upcoming needs(index_t i) const {
    return {update.record(update.entries[i] == no_id ? 0 : update.entries[i]), update.layout.bytes};
  }

  MESHAX_HOST_DEVICE void operator()(index_t i, index_t lane, index_t lanes) const {
    const id_index entry = update.entries[i];
    if (entry == no_id) return;
    const index_t width = update.layout.width;
    std::byte* record = update.record(entry);
    const float* gradient = gradients + i * width;
    const std::uint64_t start = update.noise_of(i);
    if (repeats == nullptr || repeats[i] == no_id) {
      for (index_t j = lane * N; j < width; j += lanes * N)
        update.apply(record, j, update.template fetch<N>(entry, j), columns<float, N>::load(gradient + j), start);
    } else {
      for (index_t j = lane * N; j < width; j += lanes * N)
        update.apply(record, j, update.template fetch<N>(entry, j), sum_of_repeats(i, j), start);
    }
  }

  /// In double, so that the error does not grow with the count of repeats.
  MESHAX_HOST_DEVICE columns<float, N> sum_of_repeats(index_t first, index_t j) const {
    double sums[N] = {};
    for (auto i = static_cast<id_index>(first); i != no_id; i = repeats[i]) {
      const auto part = columns<float, N>::load(gradients + i * update.layout.width + j);
      for (int c = 0; c < N; ++c) sums[c] += part.at[c];
    }
    columns<float, N> total;
    for (int c = 0; c < N; ++c) total.at[c] = static_cast<float>(sums[c]);
    return total;
  }
};

}  // namespace meshax::detail
