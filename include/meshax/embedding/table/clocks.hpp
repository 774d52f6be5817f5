#pragma once

// What a table counts for eviction, expiry and admission. Checkpoints save these, so a change needs a new format.

#include <cstdint>

namespace meshax::detail {

/// With the entries' uses, these decide which keys go.
struct use_clocks {
  std::uint64_t now = 0;   // calls
  std::uint64_t step = 0;  // Unlike the optimiser's count, the caller cannot set it.
  std::uint64_t era = 0;   // Counts of use halve with each.
  std::uint64_t evicted_in_era = 0;
  std::uint64_t eviction_hand = 0;
  std::uint64_t expiry_hand = 0;
  std::uint64_t peak = 0;     // of the keys that a table has had or has reserved, if it expires them
  std::uint64_t brought = 0;  // by inserting lookups since the last step, likewise
};

inline constexpr int bucket_cells = 8;  // of admission's counts

struct admission_clock {
  /// Past this, lookups are taken to have no steps of their own.
  static constexpr std::uint64_t most_in_flight = 64;

  std::uint64_t arrivals = 0;   // keys of the calls that counted
  std::uint64_t looked_up = 0;  // lookups that have counted, and whose steps may be yet to come

  /// It advances before new keys can replace more than a quarter of the cells.
  std::uint64_t date(std::uint64_t cells) const { return cells == 0 ? 0 : arrivals / (cells / 4); }

  /// A cell has 24 bits for its date.
  bool has_run_out(std::uint64_t cells) const { return date(cells) >= std::uint64_t{1} << 24; }
};

}  // namespace meshax::detail
