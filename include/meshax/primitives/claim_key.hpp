#pragma once

// Finds the repeats among keys, with a hash table whose cells hold positions. No key value has to stand for "free".

#include <cstdint>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/atomics.hpp>

namespace meshax::detail {

/// The cells of a table for `ids` ids. A third stay free, so that probes are short and end.
inline index_t claim_cells(index_t ids) { return ids + ids / 2 + 16; }

/// Two rounds, so that keys in arithmetic progression do not crowd together.
template <class Key>
MESHAX_HOST_DEVICE constexpr id_index table_slot(Key key, int bits) {
  const std::uint64_t x = static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15ULL;
  return static_cast<id_index>((x ^ (x >> 32)) * 0xd6e8feb86659fd93ULL >> (64 - bits));
}

template <class Key>
MESHAX_HOST_DEVICE constexpr id_index home_cell(Key key, index_t cells) {
  return static_cast<id_index>(std::uint64_t{table_slot(key, 32)} * static_cast<id_index>(cells) >> 32);
}

struct key_claim {
  id_index* cell;
  id_index holder;  // the position in the cell: the claimant's, unless another with that key came first
};

/// Claims the key at position `i` in `claims`, a table of `cells` cells that start as no_id.
template <class Platform, class Key>
MESHAX_HOST_DEVICE key_claim claim_key(id_index* claims, index_t cells, const Key* keys, id_index i) {
  const Key key = keys[i];
  const auto size = static_cast<id_index>(cells);
  for (id_index cell = home_cell(key, cells);; cell = cell + 1 == size ? 0 : cell + 1) {
    // Reading first spares a hot key's cell all but a few atomic writes.
    id_index holder = step_atomics<Platform>::load(claims[cell]);
    if (holder == no_id) holder = step_atomics<Platform>::compare_exchange(claims[cell], no_id, i);
    if (holder == no_id) return {claims + cell, i};
    if (keys[holder] == key) return {claims + cell, holder};
  }
}

}  // namespace meshax::detail
