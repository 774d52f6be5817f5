#pragma once

// Finds the repeats among keys, with a hash table whose cells hold positions. No key value has to stand for "free".

#include <bit>
#include <cstdint>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/atomics.hpp>

namespace meshax::detail {

/// Slots in a table for `ids` ids, as a power of two: at least twice as many, so that probes are short and end.
inline int table_bits(index_t ids) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(greater(8, 2 * ids - 1))));
}

/// Two rounds, so that keys in arithmetic progression do not crowd together.
template <class Key>
MESHAX_HOST_DEVICE constexpr id_index table_slot(Key key, int bits) {
  const std::uint64_t x = static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15ULL;
  return static_cast<id_index>((x ^ (x >> 32)) * 0xd6e8feb86659fd93ULL >> (64 - bits));
}

struct key_claim {
  id_index* cell;
  id_index holder;  // the position in the cell: the claimant's, unless another with that key came first
};

/// Claims the key at position `i` in `claims`, a table of 2^bits cells that start as no_id.
template <class Platform, class Key>
MESHAX_HOST_DEVICE key_claim claim_key(id_index* claims, int bits, const Key* keys, id_index i) {
  const Key key = keys[i];
  const auto mask = static_cast<id_index>((std::uint64_t{1} << bits) - 1);
  for (id_index cell = table_slot(key, bits);; cell = (cell + 1) & mask) {
    // Reading first spares a hot key's cell all but a few atomic writes.
    id_index holder = step_atomics<Platform>::load(claims[cell]);
    if (holder == no_id) holder = step_atomics<Platform>::compare_exchange(claims[cell], no_id, i);
    if (holder == no_id) return {claims + cell, i};
    if (keys[holder] == key) return {claims + cell, holder};
  }
}

}  // namespace meshax::detail
