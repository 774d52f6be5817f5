#pragma once

#include <cstddef>
#include <cstdint>

#include <meshax/core/config.hpp>

namespace meshax {

enum class full_policy {
  report,                // throw table_full, and insert nothing
  evict,                 // drop the keys that were used longest ago
  evict_least_frequent,  // drop those that the fewest calls have used
};

struct table_options {
  /// Keys to make room for at the start.
  index_t capacity = 0;

  /// A cap on the table's memory on one device. Zero means none.
  std::size_t max_bytes = 0;
  full_policy when_full = full_policy::report;

  /// A new row is uniform from -initial_range to initial_range, and depends only on its key and the seed. The seed
  /// also decides how updates round 16-bit rows.
  std::uint64_t seed = 0;
  float initial_range = 0.05F;

  /// If not zero, a key goes once this many steps in a row have not used it.
  std::int64_t expire_after = 0;

  /// A key gets a row in the call that brings it for this time, from 1 to 255. Until then it reads as zeros, and its
  /// gradients are dropped.
  int admit_after = 1;

  /// The memory for counting those keys, of 8 bytes each. Zero means a sixteenth of max_bytes, or without a cap 8 MiB.
  std::size_t admission_bytes = 0;

  /// Whether the keys that are evicted or expire are kept, on the host, until `take_evicted`.
  bool list_evicted = false;
};

/// What has happened to one device's table since it was made.
struct table_statistics {
  /// The keys that lookups asked for, and that had a row or had none.
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;

  std::uint64_t insertions = 0;
  std::uint64_t refusals = 0;  // of keys that were not yet due for admission
  std::uint64_t evictions = 0;
  std::uint64_t expirations = 0;

  bool operator==(const table_statistics&) const = default;
};

}  // namespace meshax
