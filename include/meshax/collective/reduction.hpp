#pragma once

// An operator as the collectives carry it, and the element types that the built-in ones take.

#include <type_traits>

#include <meshax/collective/fold.hpp>
#include <meshax/primitives/operators.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// Complex numbers sum as pairs of their parts.
template <class T>
struct scalar_in : std::type_identity<T> {};
template <complex_number T>
struct scalar_in<T> : std::type_identity<typename T::value_type> {};

template <class T>
using scalar_of = portable<typename scalar_in<T>::type>;

/// An operator on one element type, on bytes.
struct reduction {
  fold_function fold;
  bool built_in = false;
  data_type type{};  // not `known` where no transport's own reduction gives the same answer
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
  constexpr bool number = std::is_arithmetic_v<S> || (short_float<S> && find_data_type<S>().known());
  constexpr bool fits = number && (sums ? !std::is_same_v<S, bool> : !complex_number<T>);
  static_assert(fits,
                "meshax: this element type has no built-in reduction: sums take integers, floats and complex numbers, "
                "pmax and pmin take bool, integers and floats, and 128-bit integers need -std=gnu++20; give preduce "
                "your own operator");
  if constexpr (fits) {
    // NCCL's minimum and maximum drop NaN.
    constexpr data_type type = sums || std::is_integral_v<S> ? find_data_type<S>() : data_type{};
    using how = native_collective::reduction;
    constexpr how extreme = std::is_same_v<Op, max_op> ? how::max : how::min;
    return {make_folder<typename Block::platform_type, S, sum_of<S>>(backend, Op{}), true, type, sizeof(S),
            sums ? how::sum : extreme};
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
