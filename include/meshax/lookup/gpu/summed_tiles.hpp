#pragma once

// How rows that are sorted by key are shared out among a GPU's teams and a push's ticks.

#include <meshax/primitives/counting_sort.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax::detail {

/// The keys that one launch has to finish: those that a tick sends. It may finish others early.
///
/// A step's chunks go last to first. The first has the hot keys and takes longest to sum, which transfers then hide.
/// The keys that the device keeps come after the last tick.
struct due_keys {
  const id_index* starts = nullptr;  // of each owner's keys; null if all keys are due
  int devices = 0;
  int me = 0;
  int peers = 0;
  id_index chunk_rows = 0;
  index_t chunks = 0;
  index_t ticks = 0;
  index_t tick = 0;

  /// Whether this is the first tick that needs one of the keys from `first` to `last`, or else tick 0 takes them.
  MESHAX_DEVICE bool has(id_index first, id_index last) const {
    if (starts == nullptr) return true;
    const auto owner = static_cast<int>(first_where(1, devices, [&](index_t d) { return starts[d] > last; }) - 1);
    if (first < starts[owner]) return tick == 0;
    if (owner == me) return tick == ticks;
    const int step = (owner - me - 1 + (owner < me ? devices : 0)) / peers;
    return tick == (step + 1) * chunks - 1 - (last - starts[owner]) / chunk_rows;
  }
};

template <class Sum>
struct summed_tiles {
  static constexpr index_t tile = block_terms;
  static constexpr index_t reach = tile / 2;

  sorted_items sorted;
  index_t width;
  Sum* partials;  // two rows for each tile: of a key that began before it, and of one that begins in it and goes on
  due_keys due;
  int lane_bits = 0;

  MESHAX_HOST_DEVICE index_t count() const { return (sorted.count + tile - 1) / tile; }
  MESHAX_DEVICE bool has_at(index_t place, id_index key) const {
    return place >= 0 && place < sorted.count && sorted.keys[place] == key;
  }

  /// The key that tile t shares with the one before, or no_id. A key that stays within `reach` of their border goes
  /// whole to the earlier one, which saves its partial rows.
  MESHAX_DEVICE id_index shared_key(index_t t) const {
    const index_t border = t * tile;
    if (border >= sorted.count) return no_id;
    const id_index key = sorted.keys[border];
    return has_at(border - 1, key) && (has_at(border - reach - 1, key) || has_at(border + reach, key)) ? key : no_id;
  }

  /// Where tile t starts, given its shared_key.
  MESHAX_DEVICE index_t start(index_t t, id_index shared) const {
    const index_t border = lesser(t * tile, sorted.count);
    if (border == 0 || shared != no_id) return border;
    const id_index before = sorted.keys[border - 1];
    if (!has_at(border, before)) return border;
    return first_where(border + 1, border + reach, [&](index_t place) { return !has_at(place, before); });
  }

  MESHAX_DEVICE Sum* partial(index_t t, bool begins) const { return partials + (2 * t + (begins ? 1 : 0)) * width; }
};

}  // namespace meshax::detail
