#pragma once

// On a CPU, finds many keys with few branches, since one that guesses wrong costs as much as a whole probe.

#include <cstdint>
#include <utility>

#include <meshax/embedding/table/key_index.hpp>

namespace meshax::detail {

inline constexpr index_t probes_at_once = 512;

/// Writes the entries, or no_id, of at most probes_at_once keys. `index_of(i)` points to the index that has key i.
template <class Key, class IndexOf>
void find_on_host(const Key* __restrict keys, index_t count, const IndexOf& index_of, id_index* __restrict entries) {
  constexpr index_t ahead = 48;
  constexpr std::uint32_t rounds = 4;
  std::uint32_t hashes[probes_at_once];
  for (index_t i = 0; i < count; ++i) hashes[i] = index_hash(static_cast<std::uint64_t>(keys[i]));

  // A key whose rounds would pass the end of its page looks at erased slots, and so is left to the last loop.
  static constexpr index_slot nowhere[rounds] = {
      {0, erased_entry}, {0, erased_entry}, {0, erased_entry}, {0, erased_entry}};
  const index_slot* homes[probes_at_once];
  const auto prepare = [&](index_t i) {
    const index_page page = index_of(i)->page_of(hashes[i]);
    const std::uint32_t home = page.home(hashes[i]);
    homes[i] = home + rounds <= page.size ? page.slots + home : &nowhere[0];
    __builtin_prefetch(homes[i]);
  };
  id_index open[probes_at_once];
  index_t left = 0;
  const auto look = [&](index_t i, std::uint32_t round) {
    const index_slot& held = homes[i][round];
    entries[i] = held.entry;
    open[left] = static_cast<id_index>(i);
    const int differs = static_cast<int>(held.key != static_cast<std::uint64_t>(keys[i])) |
                        static_cast<int>(held.entry == erased_entry);
    left += differs & static_cast<int>(held.entry != no_id);
  };
  for (index_t i = 0; i < lesser(ahead, count); ++i) prepare(i);
  for (index_t i = 0; i < count; ++i) {
    if (i + ahead < count) prepare(i + ahead);
    look(i, 0);
  }
  for (index_t k = 0; k < left; ++k) __builtin_prefetch(homes[open[k]] + rounds - 1);
  for (std::uint32_t round = 1; round < rounds; ++round) {
    for (index_t k = 0, before = std::exchange(left, 0); k < before; ++k) look(open[k], round);
  }
  for (index_t k = 0; k < left; ++k) {
    const index_t i = open[k];
    entries[i] = index_of(i)->find(static_cast<std::uint64_t>(keys[i]), hashes[i]);
  }
}

}  // namespace meshax::detail
