#pragma once

// De-duplication and partitioning on a CPU.

#include <algorithm>
#include <type_traits>
#include <utility>

#include <meshax/core/function_kind.hpp>
#include <meshax/lookup/cpu/dense_keys.hpp>
#include <meshax/lookup/cpu/hashed_keys.hpp>
#include <meshax/lookup/cpu/ids_by_key.hpp>
#include <meshax/lookup/partitioner.hpp>
#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// Writes the keys to fetch, and for each id the number of its key among them. Returns the count of keys.
template <class Key>
index_t number_keys(ring_state& ring, const Key* ids, index_t count, Key* keys, id_index* numbers) {
  if (!ring.options.deduplicate) {
    std::copy_n(ids, count, keys);
    for (index_t i = 0; i < count; ++i) numbers[i] = static_cast<id_index>(i);
    return count;
  }
  using table_type = hashed_keys<Key>;
  const index_t most_slots = table_type::slots_for(count);
  auto* memory = ring.table.reserve<id_index>(most_slots);
  if (const dense_keys<Key> dense(ids, count, numbers); dense.suits()) return dense.number(memory, keys);
  // Batches resemble each other, and a table sized for the keys rather than the ids stays in cache.
  index_t slots = ring.recent_keys == 0 ? most_slots : lesser(most_slots, table_type::slots_for(ring.recent_keys));
  for (;; slots = most_slots) {
    const index_t found = table_type(memory, slots, keys).number(ids, count, numbers);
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

struct owner_part {
  id_index keys;
  id_index ids;
};

/// Fills the routing's buffers and the ring's outgoing headers.
template <class Key, class Partitioner>
auto partition_on_host(ring_state& ring, routing_state& routing, const Key* ids, const Partitioner& partitioner,
                       count_header common) {
  const index_t count = routing.ids;
  const int n = ring.group.size();
  const index_t key_room = round_up(count + dense_keys<Key>::slack, index_t{sizeof(id_index)});
  Key* found = reinterpret_cast<Key*>(
      ring.scratch.reserve<std::byte>(key_room * sizeof(Key) + 2 * (count + n) * sizeof(id_index)));
  auto* numbers = reinterpret_cast<id_index*>(found + key_room);
  id_index* tallies = numbers + count;  // of each key's ids, and then the place of its next id
  auto* parts = reinterpret_cast<owner_part*>(tallies + count);
  const index_t keys = number_keys(ring, ids, count, found, numbers);
  tally_ids(numbers, count, tallies, keys);

  // Room for every id, so that a batch with fewer repeats allocates nothing.
  Key* grouped = routing.keys.reserve<Key>(count);
  auto* starts = routing.heads.reserve<id_index>(count + 1);
  auto* sorted = routing.links.reserve<id_index>(count);
  id_index* owners = sorted;  // until the ids are sorted

  const host_call_scope scope;
  std::fill_n(parts, n, owner_part{});
  for (index_t k = 0; k < keys; ++k) {
    index_t owner = owner_of(partitioner, found[k], n);
    if (owner < 0 || owner >= n) [[unlikely]] {
      common.misplaced = 1;
      common.key = static_cast<index_t>(found[k]);
      common.owner = std::exchange(owner, ring.group.me);
    }
    owners[k] = static_cast<id_index>(owner);
    ++parts[owner].keys;
    parts[owner].ids += tallies[k];
  }
  write_count_headers(ring.counts.outgoing(), ring.group, common, [parts](int i) { return parts[i].keys; });

  owner_part before{};
  for (int i = 0; i < n; ++i) {
    const owner_part own = std::exchange(parts[i], before);
    before = {before.keys + own.keys, before.ids + own.ids};
  }
  for (index_t k = 0; k < keys; ++k) {
    owner_part& next = parts[owners[k]];
    const owner_part at = next;
    next = {at.keys + 1, at.ids + tallies[k]};
    grouped[at.keys] = found[k];
    starts[at.keys] = tallies[k] = at.ids;
  }
  starts[keys] = before.ids;
  sort_ids(numbers, count, tallies, sorted);
}

}  // namespace meshax::detail
