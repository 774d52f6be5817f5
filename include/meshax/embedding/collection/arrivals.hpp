#pragma once

// What a device does with the keys that come to it: it lists them, serves their rows, and steps them.

#include <cstring>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/table_facts.hpp>
#include <meshax/embedding/step_row.hpp>

namespace meshax::detail {

/// A key and its table, for a GPU's search for repeats among all tables at once.
struct alignas(16) tagged_key {
  std::uint64_t key;
  std::uint64_t slot;

  MESHAX_HOST_DEVICE explicit operator std::uint64_t() const { return key + slot * 0xd1342543de82ef95ULL; }
  MESHAX_HOST_DEVICE bool operator==(const tagged_key& other) const { return key == other.key && slot == other.slot; }
};

/// In the tables' order, but for `of_wire`.
template <class Key>
struct arrival_arrays {
  index_t* places;  // of the rows
  Key* keys;
  id_index* slots;
  id_index* entries;
  id_index* of_wire;  // the arrival at each place on the wire
  id_index* firsts;   // no_id at all but the first arrival of each key, once they are chained
  id_index* next;     // leads from there through the others, to no_id

  static constexpr std::size_t bytes_each = sizeof(index_t) + sizeof(Key) + 5 * sizeof(id_index);

  static arrival_arrays of(const batch_state& batch) {
    const index_t count = batch.arrivals();
    auto* places = batch.arrived.as<index_t>();
    auto* keys = reinterpret_cast<Key*>(places + count);
    auto* lists = reinterpret_cast<id_index*>(keys + count);
    return {places, keys, lists, lists + count, lists + 2 * count, lists + 3 * count, lists + 4 * count};
  }
};

/// One sender's keys of one table.
template <class Key>
struct arrived_piece {
  const Key* keys;
  index_t first;  // arrival
  index_t wire;
  index_t place;
  id_index slot;
  slot_facts facts;
  row_spread spread;

  MESHAX_HOST_DEVICE static arrived_piece of(const piece_layout& pieces, index_t number, const Key* wanted,
                                             const Key* received) {
    const plan_arrays& plan = pieces.plan;
    const index_t slot = number / plan.devices;
    const index_t sender = number % plan.devices;
    const index_t on_wire = sender * plan.slot_count + slot;
    const index_t wire = pieces[piece_layout::wire_starts][on_wire];
    const index_t bin = plan.bin_of(slot, plan.position);
    const bool own = sender == plan.me;
    return {own ? wanted + pieces[piece_layout::wanted_starts][bin] : received + wire,
            pieces[piece_layout::table_starts][number],
            wire,
            pieces.place_of(slot, sender),
            static_cast<id_index>(slot),
            plan.slots[slot],
            {plan.shards_of(slot)}};
  }

  MESHAX_HOST_DEVICE void list(index_t arrival, const arrival_arrays<Key>& to) const {
    const index_t k = arrival - first;
    const Key key = keys[k];
    to.places[arrival] = place + k * facts.width;
    to.keys[arrival] = key;
    to.slots[arrival] = slot;
    to.entries[arrival] = facts.declared ? spread.local(static_cast<std::uint32_t>(key)) : no_id;
    to.of_wire[wire + k] = static_cast<id_index>(arrival);
    to.firsts[arrival] = 0;
    to.next[arrival] = no_id;
  }
};

/// Copies the rows of some arrivals to their places. A missing key gives zeros.
template <class Key, class T>
struct row_server {
  arrival_arrays<Key> arrivals;
  const table_facts<Key, T>* tables;
  T* rows;
  bool has_entries;  // of hashed tables too; if not, it leaves no trace in them

  MESHAX_HOST_DEVICE const T* row_of(id_index arrival, const table_facts<Key, T>& table) const {
    const bool probes = !has_entries && table.is_hashed();
    const id_index entry = probes ? table.arrays.find(arrivals.keys[arrival]) : arrivals.entries[arrival];
    return entry == no_id ? nullptr : table.row(entry);
  }
};

/// An optimiser's step on one table.
template <class Stepper>
struct step_rule {
  Stepper stepper;
  std::int64_t steps;
};

/// Steps the key whose first arrival is given, with its senders' sums added in an order that all replicas share.
/// `second` is the next of them, or no_id if they have been added to the first already.
template <class Key, class T, int N>
struct arrival_update {
  arrival_arrays<Key> arrivals;
  const float* sums;

  struct merged {
    const float* sums;
    const index_t* places;
    const id_index* next;
    index_t place;
    id_index second;

    MESHAX_HOST_DEVICE columns<float, N> operator()(index_t j) const {
      auto total = columns<float, N>::load(sums + place + j);
      for (id_index other = second; other != no_id; other = next[other]) {
        const auto part = columns<float, N>::load(sums + places[other] + j);
        for (int c = 0; c < N; ++c) total.at[c] += part.at[c];
      }
      return total;
    }
  };

  template <class Team, class Stepper>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void step(index_t arrival, const Team& team,
                                                      const table_facts<Key, T>& table, const step_rule<Stepper>& rule,
                                                      id_index second) const {
    const id_index entry = arrivals.entries[arrival];
    std::uint64_t noise = 0;
    if constexpr (short_float<T>) {
      noise = rounding_noise<T>(static_cast<std::uint64_t>(arrivals.keys[arrival]),
                                mix(table.initialise.seed + mix(static_cast<std::uint64_t>(rule.steps))));
    }
    rule.stepper.template step_row<N>(team,
                                      stepped_row<T>{table.row(entry), table.state_of(entry), table.width(), noise},
                                      merged{sums, arrivals.places, arrivals.next, arrivals.places[arrival], second});
  }
};

}  // namespace meshax::detail
