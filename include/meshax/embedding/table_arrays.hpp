#pragma once

// A table's memory. Entries 0 to size - 1 are dense: each has a key and a record, which is its row followed by its
// optimiser state. An open-addressed index leads from a key to its entry.

#include <cstddef>
#include <cstdint>

#include <cuda/atomic>

#include <meshax/primitives/claim_key.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

inline constexpr id_index erased_entry = no_id - 1;
inline constexpr index_t most_entries = most_ids;

/// `entry` alone says whether the slot is free (no_id) or erased, so no key value is reserved.
struct alignas(16) index_slot {
  std::uint64_t key;
  id_index entry;
};

template <class Key>
struct table_arrays {
  using time_reference = ::cuda::atomic_ref<std::uint64_t, ::cuda::thread_scope_device>;

  index_slot* slots;
  index_t slot_count;  // at least a quarter are free, so every probe ends
  Key* keys;
  std::byte* records;
  index_t record_bytes;
  std::uint64_t* last_use;  // null unless the table evicts
  std::uint64_t now;

  /// The offset makes this independent of hash_partitioner, whose keys on one device share their hash's high bits.
  MESHAX_HOST_DEVICE static std::uint32_t hash_of(Key key) {
    return static_cast<std::uint32_t>(mix(static_cast<std::uint64_t>(key) + 0x9e3779b97f4a7c15ULL) >> 32);
  }
  MESHAX_HOST_DEVICE index_t home_of(std::uint32_t hash) const {
    return static_cast<index_t>(hash * static_cast<std::uint64_t>(slot_count) >> 32);
  }
  MESHAX_HOST_DEVICE index_t home(Key key) const { return home_of(hash_of(key)); }
  MESHAX_HOST_DEVICE index_t after(index_t slot) const { return slot + 1 == slot_count ? 0 : slot + 1; }
  MESHAX_HOST_DEVICE std::byte* record(id_index entry) const { return records + entry * record_bytes; }

  struct location {
    index_t slot;
    id_index entry;  // no_id for a missing key
  };

  MESHAX_HOST_DEVICE location probe(Key key) const { return probe(key, home(key)); }
  MESHAX_HOST_DEVICE location probe(Key key, index_t its_home) const {
    for (index_t slot = its_home;; slot = after(slot)) {
      const index_slot held = slots[slot];
      if (held.entry == no_id || (held.key == static_cast<std::uint64_t>(key) && held.entry != erased_entry))
        return {slot, held.entry};
    }
  }

  /// The key's entry or no_id. It counts as a use.
  MESHAX_HOST_DEVICE id_index use(Key key) const { return use(key, now); }
  MESHAX_HOST_DEVICE id_index use(Key key, std::uint64_t time) const {
    const id_index entry = probe(key).entry;
    if (entry != no_id) mark_used(entry, time);
    return entry;
  }
  MESHAX_HOST_DEVICE void mark_used(id_index entry, std::uint64_t time) const {
    if (last_use != nullptr) time_reference(last_use[entry]).store(time, ::cuda::memory_order_relaxed);
  }

  /// The same for a view, whose `now` may be earlier than the key's last use.
  MESHAX_HOST_DEVICE id_index use_late(Key key) const {
    const id_index entry = probe(key).entry;
    if (last_use != nullptr && entry != no_id) {
      const time_reference time(last_use[entry]);
      if (time.load(::cuda::memory_order_relaxed) < now) time.store(now, ::cuda::memory_order_relaxed);
    }
    return entry;
  }

  /// Adds a key that the index lacks. No step that does this also probes.
  template <class Platform>
  MESHAX_HOST_DEVICE void link(Key key, id_index entry) const {
    using atomics = step_atomics<Platform>;
    for (index_t slot = home(key);; slot = after(slot)) {
      const id_index held = atomics::load(slots[slot].entry);
      if (held >= erased_entry && atomics::compare_exchange(slots[slot].entry, held, entry) == held) {
        slots[slot].key = static_cast<std::uint64_t>(key);
        return;
      }
    }
  }

  /// Most probes end within two slots.
  upcoming slots_of(Key key) const { return {slots + lesser(home(key), slot_count - 2), 2 * sizeof(index_slot)}; }
};

/// In device memory. All but `size` belong to one call.
struct table_counters {
  id_index size;
  id_index listed;
  id_index movers;
  id_index holes;
};

}  // namespace meshax::detail
