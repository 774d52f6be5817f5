#pragma once

// A GPU's steps over the keys that come to it. Each launch serves every table.

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/embedding/collection/gpu/row_part.hpp>
#include <meshax/embedding/table/table_steps.hpp>

namespace meshax::detail {

template <class Key>
struct list_arrivals_step {
  piece_layout pieces;
  const Key* wanted;
  const Key* received;
  arrival_arrays<Key> arrivals;

  MESHAX_DEVICE void operator()(index_t arrival) const {
    const index_t* starts = pieces[piece_layout::table_starts];
    const index_t number = first_where(1, pieces.pieces(), [&](index_t p) { return starts[p] > arrival; }) - 1;
    arrived_piece<Key>::of(pieces, number, wanted, received).list(arrival, arrivals);
  }
};

/// Also clears the claims, of which there are more than arrivals.
template <class Key>
struct tag_arrivals_step {
  arrival_arrays<Key> arrivals;
  index_t count;
  tagged_key* tagged;
  id_index* claims;

  MESHAX_DEVICE void operator()(index_t i) const {
    claims[i] = no_id;
    if (i < count) tagged[i] = {static_cast<std::uint64_t>(arrivals.keys[i]), arrivals.slots[i]};
  }
};

/// New keys get their entries in the order of their arrivals, which all replicas share.
template <class Key, class T>
struct admission {
  piece_layout pieces;
  arrival_arrays<Key> arrivals;
  const table_facts<Key, T>* tables;
  id_index* missing;  // 0 at the first arrival of a new key, and otherwise no_id
  id_index* listed;   // those arrivals
  id_index* total;
  std::uint64_t* sightings;  // as in key_batch, if any table has a policy
  bool counts_misses;
  use_interval clock;

  MESHAX_DEVICE index_t listed_before(index_t arrival) const {
    return first_where(0, *total, [&](index_t j) { return listed[j] >= arrival; });
  }
  MESHAX_DEVICE id_index listed_among(interval range) const {
    return static_cast<id_index>(listed_before(range.stop) - listed_before(range.start));
  }
};

template <class Platform, class Key, class T>
struct bin_of_missing {
  admission<Key, T> a;

  MESHAX_DEVICE id_index fetch(index_t arrival) const { return a.arrivals.slots[arrival]; }
  MESHAX_DEVICE id_index place(index_t arrival, id_index slot) const {
    const table_facts<Key, T>& table = a.tables[slot];
    if (!table.is_hashed()) return a.missing[arrival] = no_id;
    const Key key = a.arrivals.keys[arrival];
    id_index entry = table.arrays.find(key);
    if (entry != no_id) table.arrays.uses.later(a.clock).mark(entry);
    if (entry == no_id && a.counts_misses) Platform::kernels::count(table.arrays.counters->misses.words);
    const newcomer_rule rule = table.newcomers;
    if (rule == newcomer_rule::count)
      take_sighting<Platform>(table.arrays, sighting_pass::read, key, entry, a.sightings[arrival]);
    a.arrivals.entries[arrival] = entry;
    const bool is_new = entry == no_id && rule != newcomer_rule::refuse && a.arrivals.firsts[arrival] != no_id;
    return a.missing[arrival] = is_new ? 0 : no_id;
  }
};

template <class Key, class T>
struct count_listed_step {
  admission<Key, T> a;
  table_growth* growth;

  MESHAX_DEVICE void operator()(index_t slot) const {
    const table_facts<Key, T>& table = a.tables[slot];
    growth[slot] = {table.is_hashed() ? table.arrays.counters->report() : 0,
                    a.listed_among(a.pieces.arrivals_of(slot))};
  }
};

template <class Platform, class Key, class T>
struct sight_arrivals_step {
  admission<Key, T> a;
  sighting_pass pass;

  MESHAX_DEVICE void operator()(index_t arrival) const {
    const table_facts<Key, T>& table = a.tables[a.arrivals.slots[arrival]];
    if (table.newcomers != newcomer_rule::count) return;
    take_sighting<Platform>(table.arrays, pass, a.arrivals.keys[arrival], a.arrivals.entries[arrival],
                            a.sightings[arrival]);
  }
};

template <class Platform, class Key, class T>
struct admit_listed_step {
  admission<Key, T> a;

  struct new_key {
    Key key;
    id_index slot;
    id_index entry;
  };

  MESHAX_DEVICE id_index parts(index_t j) const { return a.pieces.plan.slots[a.arrivals.slots[a.listed[j]]].width; }

  MESHAX_DEVICE new_key fetch(index_t j) const {
    const id_index arrival = a.listed[j];
    const id_index slot = a.arrivals.slots[arrival];
    const index_t before = j - a.listed_before(a.pieces.arrivals_of(slot).start);
    return {a.arrivals.keys[arrival], slot, a.tables[slot].arrays.counters->new_entry(before)};
  }

  template <class Team>
  MESHAX_DEVICE void operator()(const new_key& added, const Team& team) const {
    const table_arrays<Key>& table = a.tables[added.slot].arrays;
    const record_initialiser<T> initialise = a.tables[added.slot].initialise;
    initialise(table.bits_of(added.key), table.records[added.entry], team.rank(), team.size());
    if (team.rank() == 0) table.template link<Platform>(added.key, added.entry, a.clock);
  }
};

template <class Key, class T>
struct finish_listed_step {
  admission<Key, T> a;

  MESHAX_DEVICE void operator()(index_t arrival) const {
    const id_index slot = a.arrivals.slots[arrival];
    const table_facts<Key, T>& table = a.tables[slot];
    if (!table.is_hashed()) return;
    if (a.arrivals.entries[arrival] == no_id) a.arrivals.entries[arrival] = table.arrays.find(a.arrivals.keys[arrival]);
    if (const interval all = a.pieces.arrivals_of(slot); arrival == all.start)
      table.arrays.counters->count_new_keys(a.listed_among(all));
  }
};

/// One chunk for each of some peers, from a distance on the ring on. At distance 0 is the device itself.
template <class Key, class T>
struct serve_chunks_step {
  row_server<Key, T> server;
  piece_layout pieces;
  index_t first_distance;
  index_t first_key;
  id_index chunk_keys;

  struct served_row {
    const T* from;
    T* to;
    index_t width;
  };

  /// Or no_id, past the end of a peer's keys.
  MESHAX_DEVICE id_index arrival_at(index_t i) const {
    const plan_arrays& plan = pieces.plan;
    const index_t further = i / chunk_keys;
    const index_t distance = first_distance + further;
    const int asker = plan.ring[plan.position - distance + (distance > plan.position ? plan.shards : 0)];
    const index_t* starts = pieces[piece_layout::wire_starts] + asker * plan.slot_count;
    const index_t wire = starts[0] + first_key + i - further * chunk_keys;
    return wire < starts[distance == 0 ? plan.slot_count : plan.sharded] ? server.arrivals.of_wire[wire] : no_id;
  }

  MESHAX_DEVICE id_index parts(index_t i) const {
    const id_index arrival = arrival_at(i);
    return arrival == no_id ? 0 : row_part::count_in(pieces.plan.slots[server.arrivals.slots[arrival]].width);
  }

  MESHAX_DEVICE served_row fetch(index_t i) const {
    const id_index arrival = arrival_at(i);
    const table_facts<Key, T>& table = server.tables[server.arrivals.slots[arrival]];
    return {server.row_of(arrival, table), server.rows + server.arrivals.places[arrival], table.width()};
  }

  template <class Team>
  MESHAX_DEVICE void operator()(const served_row& row, const Team& team) const {
    for (row_part part{static_cast<id_index>(row.width), static_cast<id_index>(team.rank())}; part.exists();
         part.number += team.size())
      part.store(row.from == nullptr ? columns<T, 4>{} : part.load(row.from), row.to);
  }
};

/// A lane takes N columns of the tables whose width N divides, and one of the others. Only a whole warp loops over a
/// row, so a sum along it does not depend on the team's size, which may differ between replicas.
template <class Key, class T, int N, class Rule>
struct update_arrivals_step {
  arrival_arrays<Key> arrivals;
  const float* sums;
  const slot_facts* slots;
  const table_facts<Key, T>* tables;
  const Rule* rules;
  const id_index* rule_of;

  MESHAX_DEVICE id_index parts(index_t arrival) const {
    const id_index width = slots[arrivals.slots[arrival]].width;
    return arrivals.firsts[arrival] == no_id || arrivals.entries[arrival] == no_id ? 0
           : width % N == 0                                                        ? width / N
                                                                                   : width;
  }

  template <class Team>
  MESHAX_DEVICE void operator()(index_t arrival, const Team& team) const {
    const id_index slot = arrivals.slots[arrival];
    const Rule rule = rules[rule_of[slot]];
    const id_index second = arrivals.next[arrival];
    if (tables[slot].width() % N == 0) {
      arrival_update<Key, T, N>{arrivals, sums}.step(arrival, team, tables[slot], rule, second);
    } else {
      arrival_update<Key, T, 1>{arrivals, sums}.step(arrival, team, tables[slot], rule, second);
    }
  }
};

}  // namespace meshax::detail
