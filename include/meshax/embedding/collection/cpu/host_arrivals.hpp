#pragma once

// A CPU takes arrivals a piece at a time, so of their arrival_arrays it fills only the keys and the entries.

#include <algorithm>
#include <cstdint>
#include <span>

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/primitives/prefetch.hpp>

namespace meshax::detail {

/// One sender's keys of one table.
struct host_piece {
  index_t first;  // arrival
  index_t count;
  index_t wire;
  index_t place;
  index_t width;

  static host_piece of(const batch_state& batch, index_t slot, index_t sender) {
    const piece_layout& pieces = batch.host_pieces;
    const plan_arrays& plan = pieces.plan;
    const index_t* starts = pieces[piece_layout::table_starts] + slot * plan.devices + sender;
    return {starts[0], starts[1] - starts[0], pieces[piece_layout::wire_starts][sender * plan.slot_count + slot],
            pieces.place_of(slot, sender), plan.slots[slot].width};
  }
};

template <class Key>
void list_on_host(const batch_state& batch, const Key* received) {
  const auto arrivals = arrival_arrays<Key>::of(batch);
  const piece_layout& pieces = batch.host_pieces;
  for (index_t number = 0; number < pieces.pieces(); ++number) {
    const auto piece = arrived_piece<Key>::of(pieces, number, batch.keys.as<Key>(), received);
    const index_t count = pieces[piece_layout::table_starts][number + 1] - piece.first;
    std::copy_n(piece.keys, count, arrivals.keys + piece.first);
    if (!piece.facts.declared) continue;
    const row_codes codes(piece.spread);
    std::transform(piece.keys, piece.keys + count, arrivals.entries + piece.first,
                   [codes](Key key) { return codes.local(codes.of(static_cast<std::uint32_t>(key))); });
  }
}

/// Serves a part of the wire, all of which is from one sender. A run of keys may span several tables.
template <class Key, class T>
void serve_on_host(const batch_state& batch, const row_server<Key, T> server, int sender, interval wire) {
  constexpr index_t run = 32;
  struct served_key {
    const table_facts<Key, T>* table;
    id_index arrival;
    T* to;
    const T* row;
  };
  if (wire.size() == 0) return;
  const piece_layout& pieces = batch.host_pieces;
  const index_t* starts = pieces[piece_layout::wire_starts] + sender * pieces.plan.slot_count;
  index_t slot = std::upper_bound(starts, starts + pieces.plan.slot_count, wire.start) - starts - 1;
  host_piece piece = host_piece::of(batch, slot, sender);
  for (index_t first = wire.start; first < wire.stop; first += run) {
    served_key keys[run];
    const index_t count = lesser(run, wire.stop - first);
    for (index_t i = 0; i < count; ++i) {
      while (first + i == piece.wire + piece.count) piece = host_piece::of(batch, ++slot, sender);
      const index_t k = first + i - piece.wire;
      const table_facts<Key, T>& table = server.tables[slot];
      keys[i] = {&table, static_cast<id_index>(piece.first + k), server.rows + piece.place + k * piece.width, nullptr};
      if (!server.has_entries && table.is_hashed())
        __builtin_prefetch(table.arrays.slots_of(server.arrivals.keys[keys[i].arrival]).first);
    }
    for (served_key& key : std::span(&keys[0], count)) {
      key.row = server.row_of(key.arrival, *key.table);
      if (key.row != nullptr) prefetch_bytes(key.row, key.table->width() * index_t{sizeof(T)});
    }
    for (const served_key& key : std::span(&keys[0], count)) {
      const index_t width = key.table->width();
      key.row == nullptr ? std::fill_n(key.to, width, T{}) : std::copy_n(key.row, width, key.to);
    }
  }
}

}  // namespace meshax::detail
