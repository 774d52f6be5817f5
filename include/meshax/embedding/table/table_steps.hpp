#pragma once

// The steps of a table's batched operations. Each has finished everywhere before the next starts, so no thread ever
// waits for another.

#include <algorithm>
#include <utility>

#include <meshax/embedding/table/host_probes.hpp>
#include <meshax/embedding/table/table_arrays.hpp>
#include <meshax/primitives/claim_key.hpp>
#include <meshax/primitives/counting_sort.hpp>

namespace meshax::detail {

/// The keys of one call, and the scratch memory that goes with them.
template <class Key>
struct key_batch {
  const Key* keys;
  id_index* entries;  // of each key, or no_id
  id_index* listed;   // positions of new keys or of repeats
  id_index* claims;   // for claim_key
  index_t cells;
  std::uint64_t* sightings;  // if the call counts for admission: each missing key's next cell, and zero for the others
};

struct mark_entries_step {
  key_uses uses;
  const id_index* entries;

  upcoming needs(index_t i) const { return {uses.words(entries[i] == no_id ? 0 : entries[i]), 1}; }
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    if (entries[i] != no_id) uses.mark(entries[i]);
  }
};

/// What a search leaves in the table.
enum class search_trace : std::uint8_t { none, uses, uses_and_misses };

template <class Platform, class Key>
struct find_step {
  table_arrays<Key> table;
  const Key* keys;
  id_index* entries;
  search_trace trace;

  MESHAX_DEVICE void operator()(index_t i) const {
    const id_index entry = entries[i] = table.find(keys[i]);
    if (entry != no_id && trace != search_trace::none) table.uses.mark(entry);
    if (entry == no_id && trace == search_trace::uses_and_misses)
      Platform::kernels::count(table.counters->misses.words);
  }
};

/// Writes each key's entry, or no_id.
template <class Platform, class Key>
void find_entries(device_backend& backend, const table_arrays<Key>& table, const Key* keys, index_t count,
                  id_index* entries, search_trace trace = search_trace::none) {
  if constexpr (Platform::on_host) {
    const key_index index = table.index;
    for (index_t first = 0; first < count; first += probes_at_once) {
      find_on_host(
          keys + first, lesser(probes_at_once, count - first),
          [index](index_t /*i*/, std::uint32_t hash) { return index.page_of(hash); }, entries + first);
    }
    if (trace != search_trace::none && table.uses.exist()) loop_on_host(count, mark_entries_step{table.uses, entries});
    if (trace == search_trace::uses_and_misses)
      table.counters->misses.words[0] += std::count(entries, entries + count, no_id);
  } else {
    for_each_item<Platform>(backend, count, find_step<Platform, Key>{table, keys, entries, trace});
  }
}

enum class protection : std::uint8_t { date_now, spare, stop_sparing };

template <class Key>
struct protect_step {
  table_arrays<Key> table;
  const Key* keys;
  protection how;

  upcoming needs(index_t i) const { return table.slots_of(keys[i]); }
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    const id_index entry = table.find(keys[i]);
    if (entry == no_id) return;
    const key_uses::word time(table.uses.words(entry)[0]);
    const std::uint64_t kept =
        how == protection::date_now ? table.uses.now : time.load(::cuda::memory_order_relaxed) & ~key_uses::spared_bit;
    time.store(how == protection::spare ? kept | key_uses::spared_bit : kept, ::cuda::memory_order_relaxed);
  }
};

/// Keeps the present call from removing these keys. It does not add to their tallies.
template <class Platform, class Key>
void protect(device_backend& backend, const table_arrays<Key>& table, const Key* keys, index_t count,
             protection how = protection::date_now) {
  for_each_item<Platform>(backend, count, protect_step<Key>{table, keys, how});
}

template <class Key>
struct set_uses_step {
  table_arrays<Key> table;
  const Key* keys;
  const std::uint64_t* words;
  index_t width;

  upcoming needs(index_t i) const { return table.slots_of(keys[i]); }
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    const id_index entry = table.find(keys[i]);
    if (entry == no_id) return;
    key_uses then = table.uses;
    then.now = words[i * width];
    then.start(entry);
    if (width > 1 && table.uses.have_tallies()) table.uses.words(entry)[1] = words[i * width + 1];
  }
};

template <class Key>
struct contains_step {
  table_arrays<Key> table;
  const Key* keys;
  std::byte* flags;

  upcoming needs(index_t i) const { return table.slots_of(keys[i]); }
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    flags[i] = static_cast<std::byte>(table.find(keys[i]) != no_id ? 1 : 0);
  }
};

/// The passes of sighting_counts. Until the last, a key that is not yet due has an entry that keeps it off the list.
enum class sighting_pass : std::uint8_t { read, forget, remember };

template <class Platform, class Key>
MESHAX_HOST_DEVICE void take_sighting(const table_arrays<Key>& table, sighting_pass pass, Key key, id_index& entry,
                                      std::uint64_t& cell) {
  const sighting_counts& counts = table.sightings;
  if (pass == sighting_pass::read) {
    cell = entry == no_id ? counts.next_cell(table.bits_of(key)) : 0;
    if (cell != 0 && !counts.admits(cell)) entry = erased_entry;
  } else if (cell != 0 && pass == sighting_pass::forget) {
    counts.forget<Platform>(table.bits_of(key), cell);
  } else if (cell != 0 && !counts.admits(cell)) {
    counts.remember<Platform>(table.bits_of(key), cell);
    step_atomics<Platform>::count(table.counters->refusals);
    entry = no_id;
  }
}

template <class Platform, class Key>
struct sighting_step {
  table_arrays<Key> table;
  key_batch<Key> batch;
  sighting_pass pass;

  upcoming needs(index_t i) const {
    return table.sightings.cells_of(batch.entries[i] < erased_entry ? 0 : table.bits_of(batch.keys[i]));
  }
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    take_sighting<Platform>(table, pass, batch.keys[i], batch.entries[i], batch.sightings[i]);
  }
};

template <class Platform, class Key, class Initialiser>
struct admit_step {
  table_arrays<Key> table;
  key_batch<Key> batch;
  Initialiser initialise;

  upcoming needs(index_t j) const {
    // An evicted key's entry may be anywhere.
    if (j < table.counters->freed) {
      const id_index entry = table.counters->new_entry(j);
      prefetch_bytes(table.records[entry], table.records.stride);
      __builtin_prefetch(table.keys[entry]);
    }
    return table.slots_of(batch.keys[batch.listed[j]]);
  }
  MESHAX_HOST_DEVICE void operator()(index_t j, index_t lane, index_t lanes) const {
    const Key key = batch.keys[batch.listed[j]];
    const id_index entry = table.counters->new_entry(j);
    initialise(table.bits_of(key), table.records[entry], lane, lanes);
    if (lane != 0) return;
    batch.entries[batch.listed[j]] = entry;
    table.template link<Platform>(key, entry);
  }
};

/// Gives the repeats of new keys their entries.
template <class Key>
struct finish_admission_step {
  table_arrays<Key> table;
  key_batch<Key> batch;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    if (i == 0) table.counters->count_new_keys(table.counters->listed);
    if (batch.entries[i] == no_id) batch.entries[i] = table.find(batch.keys[i]);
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
