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

template <class Key, class T, class Rule, int N>
struct update_step {
  record_layout layout;
  std::byte* records;
  const Key* keys;
  const id_index* entries;
  const id_index* repeats;  // as chain_repeats_step leaves them, or null if the keys are distinct
  const float* gradients;
  Rule rule;
  std::uint64_t salt;  // from the seed and the step

  upcoming needs(index_t i) const {
    return {records + (entries[i] == no_id ? 0 : entries[i] * layout.bytes), layout.bytes};
  }

  MESHAX_HOST_DEVICE void operator()(index_t i, index_t lane, index_t lanes) const {
    if (entries[i] == no_id) return;
    std::byte* record = records + entries[i] * layout.bytes;
    const float* gradient = gradients + i * layout.width;
    const std::uint64_t start = short_float<T> ? mix(mix(static_cast<std::uint64_t>(keys[i])) + salt) : 0;
    if (repeats == nullptr || repeats[i] == no_id) {
      for (index_t j = lane * N; j < layout.width; j += lanes * N)
        apply(record, j, columns<float, N>::load(gradient + j), start);
    } else {
      for (index_t j = lane * N; j < layout.width; j += lanes * N) apply(record, j, sum_of_repeats(i, j), start);
    }
  }

  /// In double, so that the error does not grow with the count of repeats.
  MESHAX_HOST_DEVICE columns<float, N> sum_of_repeats(index_t first, index_t j) const {
    double sums[N] = {};
    for (auto i = static_cast<id_index>(first); i != no_id; i = repeats[i]) {
      const auto part = columns<float, N>::load(gradients + i * layout.width + j);
      for (int c = 0; c < N; ++c) sums[c] += part.at[c];
    }
    columns<float, N> total;
    for (int c = 0; c < N; ++c) total.at[c] = static_cast<float>(sums[c]);
    return total;
  }

  [[gnu::always_inline]] MESHAX_HOST_DEVICE void apply(std::byte* record, index_t j, columns<float, N> gradient,
                                                       [[maybe_unused]] std::uint64_t start) const {
    T* row = reinterpret_cast<T*>(record);
    auto values = columns<T, N>::load(row + j);
    float* state = std::is_same_v<Rule, sgd_rule> ? nullptr : layout.state_in(record) + j;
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
    values.store(row + j);
  }
};

}  // namespace meshax::detail
