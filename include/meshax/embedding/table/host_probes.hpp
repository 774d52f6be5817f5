#pragma once

// On a CPU, finds many keys with few branches, since one that guesses wrong costs as much as a whole probe.

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include <meshax/embedding/table/key_index.hpp>

namespace meshax::detail {

inline constexpr index_t probes_at_once = 512;

/// Writes the entries, or no_id, of at most probes_at_once keys. `page_of(i, hash)` is the index_page that has key i.
template <class Key, class PageOf>
void find_on_host(const Key* __restrict keys, index_t count, const PageOf page_of, id_index* __restrict entries) {
  constexpr index_t ahead = 48;
  constexpr std::uint32_t rounds = 4;
  std::uint32_t hashes[probes_at_once];
  for (index_t i = 0; i < count; ++i) hashes[i] = index_hash(static_cast<std::uint64_t>(keys[i]));

  const index_slot* homes[probes_at_once];
  std::uint32_t last_rounds[probes_at_once];  // within the page
  for (index_t i = 0; i < count; ++i) {
    const index_page page = page_of(i, hashes[i]);
    const std::uint32_t home = page.home(hashes[i]);
    homes[i] = page.slots + home;
    last_rounds[i] = page.size - 1 - home;
  }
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
  for (index_t i = 0; i < lesser(ahead, count); ++i) __builtin_prefetch(homes[i]);
  index_t i = 0;
  for (; i + ahead < count; ++i) {
    __builtin_prefetch(homes[i + ahead]);
    look(i, 0);
  }
  for (; i < count; ++i) look(i, 0);

  // At the end of its page, a key looks at the same slot again, and so is left to the last loop.
  const auto slot_in = [&](std::uint32_t round, index_t k) { return std::min(round, last_rounds[open[k]]); };
  for (index_t k = 0; k < left; ++k) __builtin_prefetch(homes[open[k]] + slot_in(rounds - 1, k));
  for (std::uint32_t round = 1; round < rounds; ++round) {
    for (index_t k = 0, before = std::exchange(left, 0); k < before; ++k) look(open[k], slot_in(round, k));
  }
  for (const id_index k : std::span(&open[0], left)) {
    const index_page page = page_of(k, hashes[k]);
    entries[k] = page.probe(static_cast<std::uint64_t>(keys[k]), page.home(hashes[k])).entry;
  }
}

}  // namespace meshax::detail
