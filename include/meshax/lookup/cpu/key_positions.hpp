#pragma once

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// On a CPU, writes the position of each id's key. `positions` has room for one more. Links lead backwards, so one
/// backward sweep hands each position on, where following the chains would wait for every link.
MESHAX_INLINE void find_positions(const routing_state& routing, id_index* positions);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/cpu/impl/key_positions.ipp>
#endif
