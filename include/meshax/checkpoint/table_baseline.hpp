#pragma once

// What one device's table held at its last save. Tables track no changes: comparing digests costs a training step
// nothing, and also finds what was written through a view.

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include <meshax/checkpoint/table_sets.hpp>

namespace meshax::detail {

struct table_changes {
  std::vector<id_index> changed;       // entries that are new, or whose row or state differs
  std::vector<id_index> used;          // others whose use differs
  std::vector<std::uint64_t> removed;  // the bits of keys
};

class device_baseline {
 public:
  /// Moves on to the table as it is now. Returns the changes, unless it knew no table of this form. Blocks.
  MESHAX_INLINE std::optional<table_changes> advance(const table_port& port, const table_sets& sets);

 private:
  struct known_entry {
    std::uint64_t key;
    entry_digests digests;
  };

  /// Compares the entries that are not where they were. `left` has what was in those places, and past the end.
  MESHAX_INLINE void match_displaced(std::vector<known_entry> left, const std::vector<id_index>& arrived,
                                     table_changes& changes) const;

  std::optional<std::uint64_t> form_;
  std::deque<known_entry> entries_;
};

/// A table on the local devices, and how it was saved.
struct table_baseline {
  std::vector<device_baseline> devices;
  int use_words = 0;
  int saved_sets = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_baseline.ipp>
#endif
