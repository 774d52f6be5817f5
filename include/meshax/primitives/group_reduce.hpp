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
    // Of two equal values, such as 0 and -0, both partners must keep the same one. A caller's sum may round
    // differently in the other order.
    constexpr bool commutes = std::is_integral_v<T> || (std::is_same_v<Op, sum_op> && built_in_number<T>);
    const bool swap = !commutes && (members.rank() & distance) != 0;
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

/// The rules for each type of element, around `reduce(value, op)`, which combines the threads' values. `Alone` says
/// that there is one thread, which may be a CPU's.
template <class Op, bool Alone, class T, class Reduce>
MESHAX_HOST_DEVICE auto reduce_element(T value, [[maybe_unused]] const Reduce& reduce) {
  constexpr bool sums = std::is_same_v<Op, sum_op>;
  using result = std::conditional_t<sums, total_of<T>, T>;
  if constexpr (!check_reducible<Op, T>()) {
    return value;
  } else if constexpr (cuda_vector<T>) {
    return map_parts([&](auto part) { return reduce_element<Op, Alone>(part, reduce); }, value);
  } else if constexpr (sums && !Alone && built_in_number<T>) {
    return convert_on_device<result>(reduce(convert_on_device<sum_of<result>>(value), Op{}));
  } else {
    return reduce(static_cast<result>(value), Op{});
  }
}

template <class Op, class Group, class T>
MESHAX_HOST_DEVICE auto reduce_in_group(const Group& members, T value) {
  return reduce_element<Op, std::is_same_v<Group, solo_group>>(
      value, [&](auto own, Op op) { return reduce_over(members, own, op); });
}

}  // namespace detail

/// The sum of the members' values. Integers wrap, bools are counted in an int, and 16-bit floats are rounded once.
template <group Group, element T>
MESHAX_HOST_DEVICE detail::total_of<T> psum(const Group& members, T value) {
  return detail::reduce_in_group<detail::sum_op>(members, value);
}

/// The greatest of the members' values, or NaN if there is one.
template <group Group, element T>
MESHAX_HOST_DEVICE T pmax(const Group& members, T value) {
  return detail::reduce_in_group<detail::max_op>(members, value);
}

/// The least of the members' values, or NaN if there is one.
template <group Group, element T>
MESHAX_HOST_DEVICE T pmin(const Group& members, T value) {
  return detail::reduce_in_group<detail::min_op>(members, value);
}

}  // namespace meshax
