#pragma once

// The index from a table's keys to their entries, as loops and kernels see it. The high bits of a key's hash choose a
// page, and the rest its home there. A page is open-addressed with linear probing, and wraps round within itself.

#include <cstdint>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/atomics.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

inline constexpr id_index erased_entry = no_id - 1;
inline constexpr std::uint64_t all_hashes = std::uint64_t{1} << 32;

/// `entry` alone says whether the slot is free (no_id) or erased, so no key value is reserved.
struct alignas(16) index_slot {
  std::uint64_t key;
  id_index entry;
  std::uint32_t hash;
};

/// The offset makes this independent of hash_partitioner, whose keys on one device share their hash's high bits.
MESHAX_HOST_DEVICE inline std::uint32_t index_hash(std::uint64_t key) {
  return static_cast<std::uint32_t>(mix(key + 0x9e3779b97f4a7c15ULL) >> 32);
}

struct index_page {
  index_slot* slots;
  std::uint32_t size;
  std::uint32_t among;  // pages that share the hashes

  MESHAX_HOST_DEVICE std::uint32_t home(std::uint32_t hash) const {
    const std::uint32_t within = hash * among;
    return static_cast<std::uint32_t>(std::uint64_t{within} * size >> 32);
  }
  MESHAX_HOST_DEVICE std::uint32_t after(std::uint32_t slot) const { return slot + 1 == size ? 0 : slot + 1; }
  MESHAX_HOST_DEVICE std::uint32_t before(std::uint32_t slot) const { return (slot == 0 ? size : slot) - 1; }

  struct location {
    std::uint32_t slot;
    id_index entry;  // no_id for a missing key
  };

  /// Only keys that were chosen to collide can fill a page, and that must not hang.
  MESHAX_HOST_DEVICE location probe(std::uint64_t key, std::uint32_t slot) const {
    for (bool wrapped = false;;) {
      const index_slot held = slots[slot];
      if (held.entry == no_id || (held.key == key && held.entry != erased_entry)) return {slot, held.entry};
      if (++slot != size) continue;
      if (wrapped) return {0, no_id};
      wrapped = true;
      slot = 0;
    }
  }

  /// Adds a key that the page lacks, or returns false if it is full. No step that does this also probes.
  template <class Platform>
  MESHAX_HOST_DEVICE bool link(const index_slot& added) const {
    using atomics = step_atomics<Platform>;
    const std::uint32_t first = home(added.hash);
    std::uint32_t slot = first;
    do {
      const id_index held = atomics::load(slots[slot].entry);
      if (held >= erased_entry && atomics::compare_exchange(slots[slot].entry, held, added.entry) == held) {
        slots[slot].key = added.key;
        slots[slot].hash = added.hash;
        return true;
      }
      slot = after(slot);
    } while (slot != first);
    return false;
  }

  /// Marks a key's slot as erased and returns it, or no_id if another thread has.
  template <class Platform>
  MESHAX_HOST_DEVICE std::uint32_t erase(const index_slot& held) const {
    const std::uint32_t first = home(held.hash);
    std::uint32_t slot = first;
    do {
      if (slots[slot].key == held.key &&
          step_atomics<Platform>::compare_exchange(slots[slot].entry, held.entry, erased_entry) == held.entry)
        return slot;
      slot = after(slot);
    } while (slot != first && step_atomics<Platform>::load(slots[slot].entry) != no_id);
    return no_id;
  }
};

/// The first hash of a page, or all_hashes after the last.
MESHAX_HOST_DEVICE inline std::uint64_t first_hash_of(std::uint64_t page, std::uint32_t pages) {
  return (page * all_hashes + pages - 1) / pages;
}

/// Pages of one size, which share all hashes evenly.
struct index_level {
  index_slot* const* pages;
  std::uint32_t count;
  std::uint32_t page_slots;

  MESHAX_HOST_DEVICE std::uint64_t number_of(std::uint32_t hash) const { return std::uint64_t{hash} * count >> 32; }
};

/// It grows by moving its keys to a larger level, a page at a time, in the order of their hashes. So a key is in one
/// known page at any time.
struct key_index {
  index_slot* only;  // the page, if there is just one
  index_level settled;
  index_level next;
  std::uint64_t moved_below;  // the hashes that are in `next`

  MESHAX_HOST_DEVICE index_level level_of(std::uint32_t hash) const {
    const bool moved = hash < moved_below;
    return {moved ? next.pages : settled.pages, moved ? next.count : settled.count,
            moved ? next.page_slots : settled.page_slots};
  }

  MESHAX_HOST_DEVICE index_page page_of(std::uint32_t hash) const {
    if (only != nullptr) return {only, settled.page_slots, 1};
    if (moved_below == 0) return {settled.pages[settled.number_of(hash)], settled.page_slots, settled.count};
    const index_level level = level_of(hash);
    return {level.pages[level.number_of(hash)], level.page_slots, level.count};
  }

  MESHAX_HOST_DEVICE index_slot* home_of(std::uint32_t hash) const {
    const index_page page = page_of(hash);
    return page.slots + page.home(hash);
  }

  /// The key's entry, or no_id.
  MESHAX_HOST_DEVICE id_index find(std::uint64_t key, std::uint32_t hash) const {
    const index_page page = page_of(hash);
    return page.probe(key, page.home(hash)).entry;
  }

  /// Most probes end within two slots.
  upcoming slots_of(std::uint32_t hash) const {
    const index_page page = page_of(hash);
    return {page.slots + lesser(page.home(hash), page.size - 2), 2 * sizeof(index_slot)};
  }

  /// `visit(slot, counts)` for some slots. It counts once for each key whose hash is from `first` up to `stop`. Told
  /// this way, a CPU can list them without a branch. The lanes share the work.
  template <class Visit>
  MESHAX_HOST_DEVICE void walk(std::uint64_t first, std::uint64_t stop, index_t lane, index_t lanes,
                               const Visit& visit) const {
    while (first < stop) {
      const auto low = static_cast<std::uint32_t>(first);
      const index_level level = level_of(low);
      const index_page page = page_of(low);
      const std::uint64_t page_stop = first_hash_of(level.number_of(low) + 1, level.count);
      first = page_stop < stop ? page_stop : stop;
      const auto high = static_cast<std::uint32_t>(first - 1);
      const std::uint32_t start = page.home(low);
      std::uint32_t last = page.home(high);
      for (index_t slot = start + lane; slot <= last; slot += lanes) look_at(page.slots[slot], low, high, visit);
      for (; lane == 0 && page.slots[last].entry != no_id && page.after(last) != start; last = page.after(last))
        look_at(page.slots[page.after(last)], low, high, visit);
    }
  }

  MESHAX_PICKS_SIDE
  template <class Visit>
  MESHAX_HOST_DEVICE static void look_at(const index_slot held, std::uint32_t low, std::uint32_t high,
                                         const Visit& visit) {
    visit(held, (static_cast<int>(held.entry < erased_entry) & static_cast<int>(held.hash - low <= high - low)) != 0);
  }
};

}  // namespace meshax::detail
