#pragma once

// On a CPU, a routing lists its ids key by key, so that each row or sum is handled once, while it is in cache.

#include <span>

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

struct ids_by_key {
  explicit ids_by_key(const routing_state& routing)
      : starts(routing.heads.as<id_index>()), ids(routing.links.as<id_index>()) {}

  /// In the order of the batch.
  std::span<const id_index> of(index_t key) const { return {ids + starts[key], ids + starts[key + 1]}; }

  const id_index* starts;
  const id_index* ids;
};

/// The two passes of a counting sort of the ids, by the `numbers` of their keys. Between them, the caller turns the
/// tallies into the places where each key's ids start. The second overwrites both.
MESHAX_INLINE void tally_ids(const id_index* numbers, index_t count, id_index* tallies, index_t keys);
MESHAX_INLINE void sort_ids(id_index* numbers, index_t count, id_index* places, id_index* sorted);

/// Writes the position of each id's key.
MESHAX_INLINE void find_positions(const routing_state& routing, id_index* positions);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/cpu/impl/ids_by_key.ipp>
#endif
