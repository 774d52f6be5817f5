#pragma once

// The training step for which NVIDIA publishes figures, in recsys-examples' benchmark_results.json. Ten features each
// draw 104,857 ids from 1,677,721 keys of their own, by a power law of 1.05. Rows are 128 floats.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace bench::step {

using key = std::int64_t;

inline constexpr std::int64_t width = 128;
inline constexpr std::int64_t features = 10;
inline constexpr std::int64_t full_ids = 1'048'570;
inline constexpr std::int64_t full_keys = 16'777'210;
inline constexpr std::int64_t full_distinct = 350'280;  // in a batch, on average

/// One device's batch of keys below `keys`, a feature after another. Key 1 is among the commonest.
inline std::vector<key> draw_ids(std::int64_t count, std::int64_t keys, std::uint64_t seed) {
  constexpr double power = 1 - 1.05;
  const std::int64_t each = keys / features;
  const double span = std::pow(static_cast<double>(each), power) - 1;
  std::mt19937_64 random(seed);
  std::vector<key> ids(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double rank = std::pow(1 + span * std::generate_canonical<double, 53>(random), 1 / power);
    ids[i] = i * features / count * each + std::min(static_cast<key>(rank), each - 1);
  }
  return ids;
}

inline std::vector<key> distinct(std::vector<key> ids) {
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

/// The keys to draw from, so that a smaller batch repeats its ids as often as a full one does.
inline std::int64_t keys_for(std::int64_t count) {
  if (count >= full_ids) return full_keys;
  std::int64_t too_few = 2 * features;
  std::int64_t enough = full_keys;
  while (enough - too_few > features) {
    const std::int64_t keys = (too_few + enough) / 2;
    (std::ssize(distinct(draw_ids(count, keys, 0))) * full_ids < full_distinct * count ? too_few : enough) = keys;
  }
  return enough;
}

}  // namespace bench::step
