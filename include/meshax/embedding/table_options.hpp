#pragma once

#include <cstddef>
#include <cstdint>

#include <meshax/core/config.hpp>

namespace meshax {

enum class full_policy {
  report,  // throw table_full, and insert nothing
  evict,   // drop the keys that were used longest ago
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
};

}  // namespace meshax
