#pragma once

#include <meshax/collective/permutation.hpp>

namespace meshax::detail {

std::vector<index_run> runs_of(shift move, index_t extent) {
  if (extent == 0 || (!move.wrap && (move.by >= extent || move.by <= -extent))) return {};
  const index_t by = (move.by % extent + extent) % extent;
  const index_run up{0, by, extent - by};
  const index_run down{extent - by, 0, by};
  if (move.wrap) return {up, down};
  return {move.by >= 0 ? up : down};
}

permutation pairs_of(shift move, int devices) {
  permutation pairs;
  for (const index_run& run : runs_of(move, devices)) {
    for (index_t i = 0; i < run.length; ++i) pairs.emplace_back(run.from + i, run.to + i);
  }
  return pairs;
}

}  // namespace meshax::detail
