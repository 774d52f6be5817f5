#pragma once

// A GPU's steps over the keys that come to it. Each launch serves every table.

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/primitives/columns.hpp>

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
  std::uint64_t clock;
  id_index* missing;  // 0 at the first arrival of a new key, and otherwise no_id
  id_index* listed;   // those arrivals
  id_index* total;

  MESHAX_DEVICE id_index use(index_t arrival, const table_facts<Key, T>& table) const {
    return arrivals.entries[arrival] = table.index.use(arrivals.keys[arrival], table.index.now + clock);
  }
  MESHAX_DEVICE index_t listed_before(index_t arrival) const {
    return first_where(0, *total, [&](index_t j) { return listed[j] >= arrival; });
  }
};

template <class Key, class T>
struct bin_of_missing {
  admission<Key, T> a;

  MESHAX_DEVICE id_index fetch(index_t arrival) const { return a.arrivals.slots[arrival]; }
  MESHAX_DEVICE id_index place(index_t arrival, id_index slot) const {
    const table_facts<Key, T>& table = a.tables[slot];
    const bool is_new = table.is_hashed() && a.use(arrival, table) == no_id && a.arrivals.firsts[arrival] != no_id;
    return a.missing[arrival] = is_new ? 0 : no_id;
  }
};

template <class Platform, class Key, class T>
struct admit_listed_step {
  admission<Key, T> a;

  MESHAX_DEVICE void operator()(index_t j, index_t lane, index_t lanes) const {
    const id_index arrival = a.listed[j];
    const id_index slot = a.arrivals.slots[arrival];
    const table_facts<Key, T> table = a.tables[slot];
    const Key key = a.arrivals.keys[arrival];
    const auto entry =
        static_cast<id_index>(table.counters->size + j - a.listed_before(a.pieces.arrivals_of(slot).start));
    table.initialise(static_cast<std::uint64_t>(key), table.index.record(entry), lane, lanes);
    if (lane != 0) return;
    table.index.keys[entry] = key;
    table.index.template link<Platform>(key, entry);
  }
};

template <class Key, class T>
struct finish_listed_step {
  admission<Key, T> a;

  MESHAX_DEVICE void operator()(index_t arrival) const {
    const id_index slot = a.arrivals.slots[arrival];
    const table_facts<Key, T>& table = a.tables[slot];
    if (!table.is_hashed()) return;
    if (a.arrivals.entries[arrival] == no_id) a.use(arrival, table);
    if (const interval all = a.pieces.arrivals_of(slot); arrival == all.start)
      table.counters->size += static_cast<id_index>(a.listed_before(all.stop) - a.listed_before(all.start));
  }
};

/// One chunk for each of some peers, from a distance on the ring on. At distance 0 is the device itself.
template <class Key, class T, int N>
struct serve_chunks_step {
  row_server<Key, T> server;
  piece_layout pieces;
  index_t first_distance;
  index_t first_key;
  id_index chunk_keys;

  MESHAX_DEVICE void operator()(index_t i, index_t lane, index_t lanes) const {
    const plan_arrays& plan = pieces.plan;
    const index_t further = i / chunk_keys;
    const index_t distance = first_distance + further;
    const int asker = plan.ring[plan.position - distance + (distance > plan.position ? plan.shards : 0)];
    const index_t* starts = pieces[piece_layout::wire_starts] + asker * plan.slot_count;
    const index_t wire = starts[0] + first_key + i - further * chunk_keys;
    if (wire >= starts[distance == 0 ? plan.slot_count : plan.sharded]) return;
    const id_index arrival = server.arrivals.of_wire[wire];
    const table_facts<Key, T>& table = server.tables[server.arrivals.slots[arrival]];
    const T* row = server.row_of(arrival, table);
    T* to = server.rows + server.arrivals.places[arrival];
    for (index_t j = lane * N, width = table.width(); j < width; j += lanes * N)
      (row == nullptr ? columns<T, N>{} : columns<T, N>::load(row + j)).store(to + j);
  }
};

template <class Key, class T, int N, class Rule>
struct update_arrivals_step {
  static constexpr bool takes_team = true;

  arrival_update<Key, T, N> update;
  const table_facts<Key, T>* tables;
  const Rule* rules;
  const id_index* rule_of;

  template <class Team>
  MESHAX_DEVICE void operator()(index_t arrival, const Team& team) const {
    if (update.arrivals.firsts[arrival] == no_id) return;
    const id_index slot = update.arrivals.slots[arrival];
    const Rule rule = rules[rule_of[slot]];
    update.step(arrival, team, tables[slot], rule, update.arrivals.next[arrival]);
  }
};

}  // namespace meshax::detail
