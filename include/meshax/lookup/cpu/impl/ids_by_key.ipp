#pragma once

#include <algorithm>

#include <meshax/lookup/cpu/ids_by_key.hpp>

namespace meshax::detail {

void tally_ids(const id_index* numbers, index_t count, id_index* tallies, index_t keys) {
  std::fill_n(tallies, keys, 0);
  for (index_t i = 0; i < count; ++i) ++tallies[numbers[i]];
}

void sort_ids(id_index* numbers, index_t count, id_index* places, id_index* sorted) {
  // Two loops take half the time of one, whose stores would each wait for a load to find their address.
  for (index_t i = 0; i < count; ++i) numbers[i] = places[numbers[i]]++;
  constexpr index_t ahead = 32;
  for (index_t i = 0; i < count; ++i) {
    __builtin_prefetch(sorted + numbers[lesser(i + ahead, count - 1)]);
    sorted[numbers[i]] = static_cast<id_index>(i);
  }
}

void find_positions(const routing_state& routing, id_index* positions) {
  const ids_by_key list(routing);
  // With no branch on the length of a key's list, which cannot be predicted.
  id_index key = 0;
  for (index_t j = 0; j < routing.ids; ++j) {
    key += list.starts[key + 1] == j ? 1 : 0;
    positions[list.ids[j]] = key;
  }
}

}  // namespace meshax::detail
