#pragma once

#include <algorithm>

#include <meshax/lookup/cpu/key_positions.hpp>

namespace meshax::detail {

void find_positions(const routing_state& routing, id_index* positions) {
  const auto* heads = routing.heads.as<id_index>();
  const auto* links = routing.links.as<id_index>();
  const auto spare = static_cast<id_index>(routing.ids);
  for (index_t k = 0; k < routing.wanted.total(); ++k) positions[heads[k]] = static_cast<id_index>(k);
  for (id_index i = spare; i-- > 0;) positions[std::min(links[i], spare)] = positions[i];
}

}  // namespace meshax::detail
