#pragma once

// The steps of a table's batched operations. Each has finished everywhere before the next starts, so no thread ever
// waits for another.

#include <utility>

#include <meshax/embedding/table_arrays.hpp>
#include <meshax/primitives/counting_sort.hpp>

namespace meshax::detail {

/// The keys of one call, and the scratch memory that goes with them.
template <class Key>
struct key_batch {
  const Key* keys;
  id_index* entries;  // of each key, or no_id
  id_index* listed;   // positions of new keys or of repeats, or erased entries
  id_index* claims;   // for claim_key
  index_t cells;
  table_counters* counters;
};

template <class Key>
struct locate_step {
  table_arrays<Key> table;
  const Key* keys;
  id_index* entries;

  upcoming needs(index_t i) const { return table.slots_of(keys[i]); }
  MESHAX_HOST_DEVICE void operator()(index_t i) const { entries[i] = table.use(keys[i]); }
};

/// Marks the keys as used now or, given `times`, at those.
template <class Key>
struct mark_used_step {
  table_arrays<Key> table;
  const Key* keys;
  const std::uint64_t* times;

  upcoming needs(index_t i) const { return table.slots_of(keys[i]); }
  MESHAX_HOST_DEVICE void operator()(index_t i) const { table.use(keys[i], times == nullptr ? table.now : times[i]); }
};

/// The same for keys whose entries are known.
template <class Key>
struct mark_entries_step {
  table_arrays<Key> table;
  const id_index* entries;

  upcoming needs(index_t i) const { return {table.last_use + entries[i], sizeof(std::uint64_t)}; }
  MESHAX_HOST_DEVICE void operator()(index_t i) const { table.mark_used(entries[i], table.now); }
};

template <class Key>
struct contains_step {
  table_arrays<Key> table;
  const Key* keys;
  std::byte* flags;

  upcoming needs(index_t i) const { return table.slots_of(keys[i]); }
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    flags[i] = static_cast<std::byte>(table.probe(keys[i]).entry != no_id ? 1 : 0);
  }
};

/// On a CPU, locates the keys and lists each missing one once. The table stays as it is, in case they do not fit.
template <class Platform, class Key>
struct list_missing_step {
  table_arrays<Key> table;
  key_batch<Key> batch;

  upcoming needs(index_t i) const { return table.slots_of(batch.keys[i]); }
  void operator()(index_t i) const {
    const auto position = static_cast<id_index>(i);
    batch.entries[i] = table.use(batch.keys[i]);
    if (batch.entries[i] != no_id) return;
    if (claim_key<Platform>(batch.claims, batch.cells, batch.keys, position).holder == position)
      batch.listed[batch.counters->listed++] = position;
  }
};

template <class Platform, class Key, class Initialiser>
struct admit_step {
  table_arrays<Key> table;
  key_batch<Key> batch;
  Initialiser initialise;

  upcoming needs(index_t j) const { return table.slots_of(batch.keys[batch.listed[j]]); }
  MESHAX_HOST_DEVICE void operator()(index_t j, index_t lane, index_t lanes) const {
    const Key key = batch.keys[batch.listed[j]];
    const auto entry = static_cast<id_index>(batch.counters->size + j);
    initialise(static_cast<std::uint64_t>(key), table.record(entry), lane, lanes);
    if (lane != 0) return;
    table.keys[entry] = key;
    if (table.last_use != nullptr) table.last_use[entry] = table.now;
    batch.entries[batch.listed[j]] = entry;
    table.template link<Platform>(key, entry);
  }
};

template <class Key>
struct finish_admission_step {
  table_arrays<Key> table;
  key_batch<Key> batch;
  bool entries_moved;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    if (i == 0) batch.counters->size += batch.counters->listed;
    if (entries_moved || batch.entries[i] == no_id) batch.entries[i] = table.use(batch.keys[i]);
  }
};

template <class Platform, class Key>
struct relink_step {
  table_arrays<Key> table;

  upcoming needs(index_t entry) const { return table.slots_of(table.keys[entry]); }
  MESHAX_HOST_DEVICE void operator()(index_t entry) const {
    table.template link<Platform>(table.keys[entry], static_cast<id_index>(entry));
  }
};

/// Run once to find each key's last position, and again with `drop` to take the entry from the others.
template <class Platform, class Key>
struct keep_last_step {
  key_batch<Key> batch;
  bool drop;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    const auto position = static_cast<id_index>(i);
    const key_claim last = claim_key<Platform>(batch.claims, batch.cells, batch.keys, position);
    if (!drop) {
      step_atomics<Platform>::raise(*last.cell, position);
    } else if (last.holder != position) {
      batch.entries[i] = no_id;
    }
  }
};

/// On a CPU, leaves each key's entry at its first position, from which `listed` leads through the others to no_id.
template <class Platform, class Key>
struct chain_repeats_step {
  key_batch<Key> batch;

  void operator()(index_t i) const {
    const auto position = static_cast<id_index>(i);
    const id_index first = claim_key<Platform>(batch.claims, batch.cells, batch.keys, position).holder;
    if (first == position) return;
    batch.entries[i] = no_id;
    batch.listed[i] = std::exchange(batch.listed[first], position);
  }
};

/// The same on a GPU, from the positions sorted by the first with their key.
struct chain_sorted_step {
  sorted_items sorted;
  id_index* entries;
  id_index* next;

  MESHAX_DEVICE void operator()(index_t place) const {
    const id_index position = sorted.items[place];
    const bool more = place + 1 < sorted.count && sorted.keys[place + 1] == sorted.keys[place];
    next[position] = more ? sorted.items[place + 1] : no_id;
    if (position != sorted.keys[place]) entries[position] = no_id;
  }
};

}  // namespace meshax::detail
