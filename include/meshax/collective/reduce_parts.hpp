#pragma once

// The ways to bring the operands of a fold together. All fold them in the devices' order.

#include <meshax/collective/collective_call.hpp>
#include <meshax/collective/reduction.hpp>

namespace meshax::detail {

/// Every member folds all the inputs into its output.
MESHAX_INLINE void reduce_whole(collective_call& call, const reduction& how);

/// The first member does, and hands the result on. The messages follow a tree, and number two a member. Only
/// for the threads of one process, whose posts do not wait for each other.
MESHAX_INLINE void reduce_on_first(collective_call& call, const reduction& how);

/// Member i folds block i of dimension `d` of all the inputs, into the dense block `out`.
MESHAX_INLINE void reduce_blocks(collective_call& call, const reduction& how, int d, const block_state& out);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/reduce_parts.ipp>
#endif
