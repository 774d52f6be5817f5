#pragma once

// Reductions over a group of threads. Every member makes the call, and every member gets the same result.

#include <type_traits>

#include <meshax/core/group.hpp>
#include <meshax/core/view.hpp>
#include <meshax/primitives/operators.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax {
namespace detail {

/// A CPU has only this group, so the others are for the GPU alone.
template <class T, class Op>
MESHAX_HOST_DEVICE T reduce_over(const solo_group& /*members*/, T value, Op /*op*/) {
  return value;
}

template <shuffle_group Group, class T, class Op>
MESHAX_HOST_DEVICE T reduce_over(const Group& members, T value, Op op) {
  for (int distance = members.size() / 2; distance > 0; distance /= 2) {
    const T other = members.shuffle_xor(value, distance);
    // Of two equal values, such as 0 and -0, both partners must keep the same one.
    const bool swap = !std::is_integral_v<T> && !std::is_same_v<Op, sum_op> && (members.rank() & distance) != 0;
    value = call_on_device(op, swap ? other : value, swap ? value : other);
  }
  return value;
}

/// Combines one value from each warp of a block. The warp's first thread brings it.
template <class Block, class T, class Op>
MESHAX_HOST_DEVICE T reduce_warps(const Block& members, T value, Op op) {
  T* partial = members.template scratch<T>();
  if (members.rank() % warp_threads == 0) partial[members.rank() / warp_threads] = value;
  members.sync();
  value = partial[0];
  for (int w = 1; w < members.size() / warp_threads; ++w) value = call_on_device(op, value, partial[w]);
  members.sync();
  return value;
}

template <group Block, class T, class Op>
  requires(!shuffle_group<Block>)
MESHAX_HOST_DEVICE T reduce_over(const Block& members, T value, Op op) {
  return reduce_warps(members, reduce_over(members.warp(), value, op), op);
}

}  // namespace detail

/// The sum of the members' values. Integers wrap, bools are counted in an int, and 16-bit floats are rounded once.
template <group Group, element T>
MESHAX_HOST_DEVICE detail::total_of<T> psum([[maybe_unused]] const Group& members, T value) {
  using total = detail::total_of<T>;
  if constexpr (std::is_same_v<Group, detail::solo_group>) {
    return value;
  } else {
    const auto wide = detail::convert_on_device<detail::sum_of<total>>(value);
    return detail::convert_on_device<total>(detail::reduce_over(members, wide, detail::sum_op{}));
  }
}

/// The greatest of the members' values, or NaN if there is one.
template <group Group, element T>
MESHAX_HOST_DEVICE T pmax(const Group& members, T value) {
  return detail::reduce_over(members, value, detail::max_op{});
}

/// The least of the members' values, or NaN if there is one.
template <group Group, element T>
MESHAX_HOST_DEVICE T pmin(const Group& members, T value) {
  return detail::reduce_over(members, value, detail::min_op{});
}

}  // namespace meshax
