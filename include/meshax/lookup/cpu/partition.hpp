#pragma once

// De-duplication and partitioning on a CPU.

#include <algorithm>
#include <type_traits>
#include <utility>

#include <meshax/core/function_kind.hpp>
#include <meshax/lookup/cpu/id_chains.hpp>
#include <meshax/lookup/partitioner.hpp>
#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// Writes the keys to fetch into `heads`, and returns their number.
template <class Key>
index_t find_keys(ring_state& ring, const Key* ids, index_t count, id_index* links, chain_head<Key>* heads) {
  if (!ring.options.deduplicate) {
    std::fill_n(links, count, no_id);
    for (index_t i = 0; i < count; ++i) heads[i] = {ids[i], static_cast<id_index>(i)};
    return count;
  }
  using table_type = id_chains<Key>;
  const index_t most_slots = table_type::slots_for(count);
  auto* memory = ring.table.reserve<id_index>(most_slots);
  // Batches resemble each other, and a table sized for the keys rather than the ids stays in cache.
  index_t slots = ring.recent_keys == 0 ? most_slots : lesser(most_slots, table_type::slots_for(ring.recent_keys));
  for (;; slots = most_slots) {
    const index_t found = table_type(memory, slots, heads).link(ids, count, links);
    if (found >= 0) return ring.recent_keys = found;
  }
}

template <class Partitioner, class Key>
auto owner_of(const Partitioner& partitioner, Key key, int devices) {
  if constexpr (std::is_same_v<Partitioner, modulo_partitioner>) {
    if ((devices & (devices - 1)) == 0) return static_cast<index_t>(key & static_cast<Key>(devices - 1));
  }
  return static_cast<index_t>(call_on_host(partitioner, key, devices));
}

/// Fills the routing's buffers and the ring's outgoing headers.
template <class Key, class Partitioner>
auto partition_on_host(ring_state& ring, routing_state& routing, const Key* ids, const Partitioner& partitioner,
                       count_header common) {
  const index_t count = routing.ids;
  const int n = ring.group.size();
  constexpr index_t head_words = sizeof(chain_head<Key>) / sizeof(id_index);
  auto* owners = ring.scratch.reserve<id_index>(count + n + count * head_words);
  id_index* cursors = owners + count;
  auto* found = reinterpret_cast<chain_head<Key>*>(cursors + n);
  const index_t keys = find_keys(ring, ids, count, routing.links.reserve<id_index>(count), found);

  const host_call_scope scope;
  std::fill_n(cursors, n, 0);
  for (index_t k = 0; k < keys; ++k) {
    index_t owner = owner_of(partitioner, found[k].key, n);
    if (owner < 0 || owner >= n) [[unlikely]] {
      common.misplaced = 1;
      common.key = static_cast<index_t>(found[k].key);
      common.owner = std::exchange(owner, ring.group.me);
    }
    owners[k] = static_cast<id_index>(owner);
    ++cursors[owner];
  }
  write_count_headers(ring.counts.outgoing(), ring.group, common, [cursors](int i) { return cursors[i]; });
  id_index start = 0;
  for (int i = 0; i < n; ++i) start += std::exchange(cursors[i], start);

  // Room for every id, so that a batch with fewer repeats allocates nothing.
  Key* grouped = routing.keys.reserve<Key>(count);
  auto* heads = routing.heads.reserve<id_index>(count);
  for (index_t k = 0; k < keys; ++k) {
    const id_index position = cursors[owners[k]]++;
    grouped[position] = found[k].key;
    heads[position] = found[k].last;
  }
}

}  // namespace meshax::detail
