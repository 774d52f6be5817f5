#pragma once

// A table as loops and kernels see it. Entries 0 to size - 1 are dense: each has a key, a record, which is its row
// followed by its optimiser state, and maybe its use. An index leads from a key to its entry.

#include <cstddef>
#include <cstdint>

#include <meshax/embedding/table/key_index.hpp>
#include <meshax/embedding/table/key_uses.hpp>
#include <meshax/embedding/table/sightings.hpp>

namespace meshax::detail {

/// A key that is being removed.
struct leaving_key {
  std::uint64_t key;
  id_index entry;
  std::uint32_t slot;  // in its page
};

/// In device memory.
struct table_counters {
  id_index size;
  id_index overflowed;  // 1 once a page of the index has had no room for a key

  // These belong to one call.
  id_index listed;
  id_index freed;  // entries that its evictions have left to its new keys
  const leaving_key* evicted;

  shared_count misses;
  std::uint64_t insertions;
  shared_count refusals;

  /// The first two members in one number.
  MESHAX_HOST_DEVICE id_index report() const { return size | overflowed << 31; }

  MESHAX_HOST_DEVICE void free_entries(const leaving_key* keys, index_t count) {
    evicted = keys;
    freed = static_cast<id_index>(count);
  }

  /// For a call's j-th new key.
  MESHAX_HOST_DEVICE id_index new_entry(index_t j) const {
    return j < freed ? evicted[j].entry : static_cast<id_index>(size + j - freed);
  }

  MESHAX_HOST_DEVICE void count_new_keys(id_index added) {
    size += added - freed;
    freed = 0;
    insertions += added;
  }
};

template <class Key>
struct table_arrays {
  key_index index;
  segmented_rows keys;
  segmented_rows records;
  key_uses uses;
  sighting_counts sightings;
  table_counters* counters;

  MESHAX_HOST_DEVICE static std::uint64_t bits_of(Key key) { return static_cast<std::uint64_t>(key); }
  MESHAX_HOST_DEVICE static std::uint32_t hash_of(Key key) { return index_hash(bits_of(key)); }

  MESHAX_HOST_DEVICE Key key_at(id_index entry) const { return keys.at<Key>(entry); }

  /// The key's entry, or no_id.
  MESHAX_HOST_DEVICE id_index find(Key key) const { return index.find(bits_of(key), hash_of(key)); }

  /// Gives a key that the table lacks an entry, all but its record. No step that does this also probes.
  template <class Platform>
  MESHAX_HOST_DEVICE void link(Key key, id_index entry, use_interval since = {}) const {
    keys.at<Key>(entry) = key;
    uses.later(since).start(entry);
    const std::uint32_t hash = hash_of(key);
    if (!index.page_of(hash).template link<Platform>({bits_of(key), entry, hash}))
      step_atomics<Platform>::raise(counters->overflowed, id_index{1});
  }

  upcoming slots_of(Key key) const { return index.slots_of(hash_of(key)); }
};

}  // namespace meshax::detail
