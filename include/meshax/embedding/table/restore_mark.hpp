#pragma once

#include <cstdint>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// The checkpoint that a table was last restored from, which says whether a delta fits it.
struct restore_mark {
  index_t step = -1;         // if any
  std::uint64_t source = 0;  // a fingerprint of the checkpoint, and of what was taken from it
  std::uint64_t wear = 0;    // a fingerprint of counts that change when the table is trained, or gains or loses keys
  bool assigned = false;     // whether `assign` has set rows since
};

}  // namespace meshax::detail
