#pragma once

// What one device's table held at its last save. Tables track no changes: comparing digests costs a training step
// nothing, and also finds what was written through a view.

#include <array>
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
  /// In halves, so that it has no padding.
  struct known_entry {
    using halves = std::array<std::uint32_t, 2>;

    halves key;
    halves record;
    std::uint32_t use;  // To miss a change here costs no row, but only that key's place in the order of use.
  };

  static MESHAX_INLINE void note_difference(const known_entry& before, const known_entry& now, id_index entry,
                                            table_changes& changes);

  /// Compares the entries that are not where they were. `left` has what was in those places, and past the end.
  MESHAX_INLINE void match_displaced(std::deque<known_entry> left, const std::vector<id_index>& arrived,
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
