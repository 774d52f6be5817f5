#pragma once

#include <meshax/lookup/leg.hpp>

namespace meshax::detail {

void require_joinable(std::initializer_list<const ring_state*> all, std::string_view call) {
  const ring_state* const* rings = all.begin();
  for (std::size_t i = 1; i < all.size(); ++i) {
    require(rings[i]->device == rings[0]->device && rings[i]->group.members == rings[0]->group.members, call,
            ": legs 0 and ", i, " have rings on other devices or over other axes");
    for (std::size_t j = 0; j < i; ++j)
      require(rings[i] != rings[j], call, ": legs ", j, " and ", i, " share a ring; make one for each table");
  }
}

void require_apart(std::initializer_list<const block_state*> targets) {
  const block_state* const* rows = targets.begin();
  for (std::size_t i = 1; i < targets.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      require(!overlap(*rows[i], *rows[j]), "ring_lookup: the blocks given to into() in legs ", j, " and ", i,
              " overlap; give each leg rows of its own");
    }
  }
}

}  // namespace meshax::detail
