#pragma once

// Reductions over a group of threads. Every member makes the call, and every member gets the same result.

#include <type_traits>

#include <meshax/core/device_complex.hpp>
#include <meshax/core/group.hpp>
#include <meshax/core/view.hpp>

namespace meshax {
namespace detail {

struct add_values {
  template <class T>
  MESHAX_DEVICE T operator()(T a, T b) const {
    return convert_on_device<T>(convert_on_device<device_type<T>>(a) + convert_on_device<device_type<T>>(b));
  }
};

// A NaN on either side is the result.
template <bool Greatest>
struct extreme_value {
  template <class T>
  MESHAX_DEVICE T operator()(T a, T b) const {
    const T chosen = (Greatest ? b < a : a < b) ? a : b;
    if constexpr (!std::is_integral_v<T> && requires { a != a; }) {  // NOLINT(misc-redundant-expression)
      return a != a ? a : chosen;                                    // NOLINT(misc-redundant-expression)
    } else {
      return chosen;
    }
  }
};

/// A CPU has only this group, so the operators above are for the GPU alone.
template <class T, class Op>
MESHAX_HOST_DEVICE T reduce_over(const solo_group& /*members*/, T value, Op /*op*/) {
  return value;
}

template <shuffle_group Group, class T, class Op>
MESHAX_HOST_DEVICE T reduce_over(const Group& members, T value, Op op) {
  for (int distance = members.size() / 2; distance > 0; distance /= 2) {
    value = op(value, members.shuffle_xor(value, distance));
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
  for (int w = 1; w < members.size() / warp_threads; ++w) value = op(value, partial[w]);
  members.sync();
  return value;
}

template <group Block, class T, class Op>
  requires(!shuffle_group<Block>)
MESHAX_HOST_DEVICE T reduce_over(const Block& members, T value, Op op) {
  return reduce_warps(members, reduce_over(members.warp(), value, op), op);
}

}  // namespace detail

/// The sum of the members' values.
template <group Group, element T>
MESHAX_HOST_DEVICE T psum(const Group& members, T value) {
  return detail::reduce_over(members, value, detail::add_values{});
}

/// The greatest of the members' values, or NaN if there is one.
template <group Group, element T>
MESHAX_HOST_DEVICE T pmax(const Group& members, T value) {
  return detail::reduce_over(members, value, detail::extreme_value<true>{});
}

/// The least of the members' values, or NaN if there is one.
template <group Group, element T>
MESHAX_HOST_DEVICE T pmin(const Group& members, T value) {
  return detail::reduce_over(members, value, detail::extreme_value<false>{});
}

}  // namespace meshax
