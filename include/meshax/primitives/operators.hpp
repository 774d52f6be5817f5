#pragma once

// The sum, minimum and maximum of two values, for reductions over threads, logical axes and devices. Kernels reach them
// through call_on_device, so that nvcc checks the operators of a caller's type.

#include <concepts>
#include <limits>
#include <type_traits>

#include <meshax/core/device_call.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax::detail {

/// Integers wrap, as they do in NCCL and JAX.
struct sum_op : own_function {
  template <class T>
  static constexpr T identity() {
    if constexpr (std::is_convertible_v<int, T>) {
      return 0;
    } else {
      return T{};
    }
  }

  MESHAX_PICKS_SIDE
  template <class T>
  MESHAX_HOST_DEVICE T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      using bits = std::make_unsigned_t<T>;
      return static_cast<T>(static_cast<bits>(a) + static_cast<bits>(b));
    } else if constexpr (cuda_vector<T>) {
      return map_parts(*this, a, b);
    } else {
      return static_cast<T>(a + b);
    }
  }

  template <class Result, class T>
  MESHAX_DEVICE T on_device(T a, T b) const {
    if constexpr (std::is_arithmetic_v<T> || cuda_vector<T>) {
      return (*this)(a, b);
    } else {
      return convert_on_device<T>(convert_on_device<device_type<T>>(a) + convert_on_device<device_type<T>>(b));
    }
  }
};

/// Some values of T may differ from themselves, as NaN does.
template <class T>
concept may_be_nan = !std::is_integral_v<T> && requires(T a) { a != a; };  // NOLINT(misc-redundant-expression)

/// A NaN on either side is the result: one in `a` fails the comparison and stays.
template <bool Largest>
struct extreme_op : own_function {
  template <class T>
  static constexpr T identity() {
    using limits = std::numeric_limits<T>;
    static_assert(limits::is_specialized || cuda_vector<T>,
                  "meshax: pmax and pmin over a logical axis take real numbers; for a type of your own, specialise "
                  "std::numeric_limits");
    if constexpr (cuda_vector<T>) {
      constexpr auto part = identity<decltype(T::x)>();
      T all{};
      all.x = part;
      if constexpr (has_y<T>) all.y = part;
      if constexpr (has_z<T>) all.z = part;
      if constexpr (has_w<T>) all.w = part;
      return all;
    } else if constexpr (Largest) {
      return limits::has_infinity ? -limits::infinity() : limits::lowest();
    } else {
      return limits::has_infinity ? limits::infinity() : limits::max();
    }
  }

  MESHAX_PICKS_SIDE
  template <class T>
  MESHAX_HOST_DEVICE T operator()(T a, T b) const {
    if constexpr (cuda_vector<T>) {
      return map_parts(*this, a, b);
    } else if constexpr (may_be_nan<T>) {
      return (Largest ? a < b : b < a) || b != b ? b : a;  // NOLINT(misc-redundant-expression)
    } else {
      return (Largest ? a < b : b < a) ? b : a;
    }
  }

  template <class Result, class T>
  MESHAX_DEVICE T on_device(T a, T b) const {
    // Named here, where a host-only operator is an error.
    if constexpr (!std::is_arithmetic_v<T> && !cuda_vector<T>) {
      static_cast<void>(a < b);
      if constexpr (may_be_nan<T>) static_cast<void>(a != b);
    }
    return (*this)(a, b);
  }
};

using max_op = extreme_op<true>;
using min_op = extreme_op<false>;

template <class T>
concept summable = built_in_number<T> || requires(T a) {
  { a + a } -> std::convertible_to<T>;
};

template <class T>
concept orderable = (built_in_number<T> && !complex_number<T>) || requires(T a) {
  { a < a } -> std::convertible_to<bool>;  // NOLINT(misc-redundant-expression)
};

/// Refuses a type that one of the operators above cannot take.
template <class Op, class T>
MESHAX_HOST_DEVICE constexpr bool check_reducible() {
  constexpr bool sums = std::is_same_v<Op, sum_op>;
  static_assert(!sums || summable<T>,
                "meshax: this type has no built-in reduction and cannot be summed; give it a MESHAX_HOST_DEVICE "
                "operator+ that returns the type, sum its members one by one, or give preduce an operator");
  static_assert(sums || orderable<T>,
                "meshax: this type has no built-in reduction and no order for pmax or pmin; give it a "
                "MESHAX_HOST_DEVICE operator<, reduce its members one by one, or give preduce an operator");
  return sums ? summable<T> : orderable<T>;
}

}  // namespace meshax::detail
