#pragma once

// Collectives among devices that should not each send to all the others. Values travel unreduced and in their own type,
// so a reduction gives the same bits whichever way they go.

#include <span>
#include <vector>

#include <meshax/collective/collective_call.hpp>

namespace meshax::detail {

/// Adds the steps of record_rounds to a call of more than three members. Its memory must last as long as the call.
MESHAX_INLINE void add_record_rounds(collective_call& call, std::span<const std::byte> mine, std::span<std::byte> all,
                                     std::vector<index_t> starts = {});

/// Sends the source's input down a binomial tree, to the output of every other member.
MESHAX_INLINE void add_broadcast_rounds(collective_call& call, int source);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/rounds.ipp>
#endif
