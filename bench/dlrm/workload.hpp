#pragma once

// The sparse half of a DLRM: the ids and gradients for a configuration's features. fbgemm_peer.py makes the same.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "../../examples/common/model_config.hpp"

namespace bench::dlrm {

using example::feature_kind;

inline constexpr std::int64_t train_batch = 8192;  // on each device
inline constexpr std::int64_t train_steps = 8;
inline constexpr std::int64_t serving_batch = 128;  // on all devices together
inline constexpr std::int64_t serving_steps = 200;
inline constexpr std::int64_t checksum_samples = 1000;
inline constexpr double rate = 0.01;
inline constexpr double epsilon = 1e-8;

/// What fills one table's width of columns: a one-hot feature, a bag, or one position of a sequence. FBGEMM's pooled
/// module takes such a position as a bag of at most one id.
struct slot {
  std::int64_t feature, table, rows, width;
  feature_kind kind;
  std::int64_t most_ids, position;
};

/// Sorted by width and table, since FBGEMM needs a table's features to be neighbours.
inline std::vector<slot> slots_of(const example::model_config& config) {
  std::vector<slot> slots;
  for (std::int64_t f = 0; f < std::ssize(config.features); ++f) {
    const example::feature_line& feature = config.features[f];
    const example::table_line& table = config.tables[feature.table];
    if (table.rows == 0)
      throw std::runtime_error("the table " + table.name + " needs a number of rows to draw ids from");
    if (feature.kind == feature_kind::mean)
      throw std::runtime_error("the feature " + feature.name + " is a mean, but FBGEMM's module pools all in one way");
    for (std::int64_t p = 0; p < (feature.kind == feature_kind::sequence ? feature.most_ids : 1); ++p)
      slots.push_back({f, feature.table, table.rows, table.width, feature.kind, feature.most_ids, p});
  }
  std::ranges::stable_sort(slots, {}, [](const slot& s) { return std::pair(s.width, s.table); });
  return slots;
}

inline std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 32)) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 29)) * 0xd6e8feb86659fd93ULL;
  return x ^ (x >> 32);
}

/// As a KeyedJaggedTensor: slot s of sample b has the ids from `offsets[s * samples + b]` up to the next offset. The
/// ids are roughly Zipf(1.05), with the hot ones spread over the table.
struct jagged_ids {
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> offsets{0};

  jagged_ids(const std::vector<slot>& slots, std::int64_t first, std::int64_t samples) {
    for (const slot& s : slots) {
      const double span = std::pow(static_cast<double>(s.rows) + 1, -0.05) - 1;
      for (std::int64_t sample = first; sample < first + samples; ++sample) {
        const std::uint64_t seed = scramble((s.feature + 1) << 40 | sample);
        const auto length = static_cast<std::int64_t>(s.kind == feature_kind::one ? 1 : seed % (s.most_ids + 1));
        const std::int64_t stop = s.kind == feature_kind::sequence ? std::min(length, s.position + 1) : length;
        for (std::int64_t j = s.position; j < stop; ++j) {
          const double share = static_cast<double>(scramble(seed + j + 1) >> 11) * 0x1p-53;
          const auto rank = static_cast<std::int64_t>(std::pow(1 + share * span, -20.0)) - 1;
          ids.push_back(std::min(rank, s.rows - 1) * 2654435761 % s.rows);
        }
        offsets.push_back(std::ssize(ids));
      }
    }
  }
};

inline float gradient_at(std::int64_t sample, std::int64_t column) {
  return (static_cast<float>((31 * sample + 17 * column) % 101) - 49.63F) / 5000;
}

}  // namespace bench::dlrm
