#pragma once

#include <bit>
#include <cstdint>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

/// Lists each i below `count` for which `holds(i)`, and returns how many there are. The answers gather in a word, so
/// that neither a branch nor a store's address waits for the loads behind them.
template <class Holds>
[[gnu::always_inline]] inline index_t list_where(index_t count, id_index* __restrict listed, const Holds& holds) {
  index_t found = 0;
  for (index_t first = 0; first < count; first += 64) {
    const index_t stop = lesser(first + 64, count);
    std::uint64_t answers = 0;
    for (index_t i = first; i < stop; ++i) answers |= std::uint64_t{holds(i)} << (i - first);
    for (; answers != 0; answers &= answers - 1)
      listed[found++] = static_cast<id_index>(first + std::countr_zero(answers));
  }
  return found;
}

}  // namespace meshax::detail
