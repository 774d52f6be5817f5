#pragma once

#include <meshax/lookup/leg.hpp>

namespace meshax::detail {

void begin_rings(std::span<ring_state* const> rings, std::string_view call) {
  for (ring_state* ring : rings) ring->begin_call();
  for (std::size_t i = 1; i < rings.size(); ++i) {
    require(rings[i]->device == rings[0]->device && rings[i]->group.members == rings[0]->group.members, call,
            ": legs 0 and ", i, " have rings on other devices or over other axes");
    for (std::size_t j = 0; j < i; ++j)
      require(rings[i] != rings[j], call, ": legs ", j, " and ", i, " share a ring; make one for each table");
  }
}

}  // namespace meshax::detail
