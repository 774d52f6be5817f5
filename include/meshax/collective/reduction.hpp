#pragma once

// The built-in operators, and the element types that they take.

#include <type_traits>

#include <meshax/collective/fold.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

struct sum_op {
  static constexpr auto native = native_collective::reduction::sum;

  /// Integers wrap, as they do in NCCL and JAX. Kernels give it only real numbers.
  MESHAX_PICKS_SIDE
  template <class T>
  MESHAX_HOST_DEVICE T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      using bits = std::make_unsigned_t<T>;
      return static_cast<T>(static_cast<bits>(a) + static_cast<bits>(b));
    } else {
      return a + b;
    }
  }
};

template <bool Largest>
struct extreme_op {
  static constexpr auto native = Largest ? native_collective::reduction::max : native_collective::reduction::min;

  /// A NaN in `a` fails the comparison and stays.
  template <class T>
  MESHAX_HOST_DEVICE T operator()(T a, T b) const {
    // NOLINTNEXTLINE(misc-redundant-expression)
    return (Largest ? a < b : b < a) || b != b ? b : a;
  }
};

/// Complex numbers sum as pairs of their parts.
template <class T>
struct scalar_in : portable<T> {};
template <complex_number T>
struct scalar_in<T> : portable<typename T::value_type> {};

template <class T>
using scalar_of = typename scalar_in<T>::type;

template <class S>
constexpr scalar_type native_type() {
  constexpr bool is_signed = std::is_signed_v<S>;
  if constexpr (is_narrow_float<S>) {
    return std::is_same_v<S, half> ? scalar_type::f16 : scalar_type::bf16;
  } else if constexpr (std::is_floating_point_v<S>) {
    return sizeof(S) == 4 ? scalar_type::f32 : sizeof(S) == 8 ? scalar_type::f64 : scalar_type::other;
  } else if constexpr (sizeof(S) == 1) {
    return is_signed ? scalar_type::i8 : scalar_type::u8;
  } else if constexpr (sizeof(S) == 4) {
    return is_signed ? scalar_type::i32 : scalar_type::u32;
  } else if constexpr (sizeof(S) == 8) {
    return is_signed ? scalar_type::i64 : scalar_type::u64;
  } else {
    return scalar_type::other;
  }
}

/// An operator on one element type, on bytes.
struct reduction {
  fold_function fold;
  bool built_in = false;
  scalar_type type = scalar_type::other;  // `other` where no transport's own reduction gives the same answer
  std::size_t scalar_bytes = 1;
  native_collective::reduction how = native_collective::reduction::sum;

  std::uint64_t identity = 0;  // of a caller's operator

  native_collective call(native_collective::kind what, const std::byte* from, std::byte* to, std::size_t bytes) const {
    return {what, from, to, bytes / scalar_bytes, type, how};
  }
};

template <class Op, class Block>
reduction built_in_reduction(device_backend& backend) {
  using T = typename Block::value_type;
  using S = scalar_of<T>;
  constexpr bool sums = std::is_same_v<Op, sum_op>;
  constexpr bool fits =
      (std::is_arithmetic_v<S> || is_narrow_float<S>) && (sums ? !std::is_same_v<S, bool> : !complex_number<T>);
  static_assert(fits,
                "meshax: this element type has no built-in reduction: sums take integers, floats and complex numbers, "
                "pmax and pmin take integers and floats; give preduce your own operator");
  if constexpr (fits) {
    // NCCL's minimum and maximum drop NaN.
    const scalar_type type = sums || std::is_integral_v<S> ? native_type<S>() : scalar_type::other;
    return {make_folder<typename Block::platform_type, S, accumulator<S>>(backend, Op{}), true, type, sizeof(S),
            Op::native};
  } else {
    return {};
  }
}

template <class Block, class Op>
auto custom_reduction(device_backend& backend, const Op& op) {
  using T = typename Block::value_type;
  return reduction{.fold = make_folder<typename Block::platform_type, T, T>(backend, op),
                   .identity = type_fingerprint<Op>()};
}

}  // namespace meshax::detail
