#pragma once

#include <algorithm>

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// On a CPU, writes the position of each id's key. `positions` has room for one more. Links lead backwards, so one
/// backward sweep hands each position on, where following the chains would wait for every link.
inline void find_positions(const routing_state& routing, id_index* positions) {
  const auto* heads = routing.heads.as<id_index>();
  const auto* links = routing.links.as<id_index>();
  const auto spare = static_cast<id_index>(routing.ids);
  for (index_t k = 0; k < routing.wanted.total(); ++k) positions[heads[k]] = static_cast<id_index>(k);
  for (id_index i = spare; i-- > 0;) positions[std::min(links[i], spare)] = positions[i];
}

}  // namespace meshax::detail
