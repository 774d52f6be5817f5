#pragma once

// What a table's options come to: how many keys fit, and by what steps its memory grows.

#include <cstddef>
#include <string>

#include <meshax/embedding/table_options.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

/// A huge page of a CPU.
inline constexpr index_t index_page_slots = index_t{1} << 17;

struct index_size {
  index_t pages = 0;
  index_t page_slots = 0;

  index_t slots() const { return pages * page_slots; }
};

struct table_limits {
  /// Throws if the options are wrong.
  MESHAX_INLINE table_limits(const table_options& options, index_t key_size, index_t record_size);

  index_t entry_bytes() const { return key_bytes + record_bytes + use_bytes; }

  /// Says why `most` is the most.
  MESHAX_INLINE std::string reason() const;

  /// The entries to have room for, when those of `capacity` are fewer than `needed`.
  MESHAX_INLINE index_t grown_capacity(index_t capacity, index_t needed, bool index_is_last) const;

  /// An index of this size starts to grow past the first count of keys, and has done so by the second.
  MESHAX_INLINE index_t growth_starts(index_size size) const;
  index_t growth_ends(index_size size) const { return growth_starts(size) + size.slots() / 20; }

  /// The size that follows. With `exactly`, it is just right for those keys.
  MESHAX_INLINE index_size next_index(index_size size, index_t keys, bool exactly) const;

  bool is_last(index_size size) const { return size.slots() == last_index.slots(); }

  index_t key_bytes;
  index_t record_bytes;
  index_t use_bytes = 0;
  index_t admission_bytes = 0;
  std::size_t max_bytes;
  bool evicts;
  index_t most = most_ids;
  index_size last_index;

  /// The entries leave room under max_bytes for the index to grow, up to this many keys. It is a segment's start.
  index_t last_index_by = most_ids;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/table/impl/table_limits.ipp>
#endif
