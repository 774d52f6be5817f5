#pragma once

// The one rule for sums, means and scans: accumulate wide, in blocks, divide last, and round once.

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <meshax/core/cuda_vectors.hpp>
#include <meshax/core/element_types.hpp>

namespace meshax::detail {

/// Complex numbers and CUDA's vectors sum part by part.
template <class T>
struct scalar_in : std::type_identity<T> {};
template <complex_number T>
struct scalar_in<T> : std::type_identity<typename T::value_type> {};
template <cuda_vector T>
struct scalar_in<T> : std::type_identity<decltype(T::x)> {};

template <class T>
using scalar_of = portable<typename scalar_in<T>::type>;

/// The type of a sum of T. That of bools is their count.
template <class T>
using total_of = std::conditional_t<std::is_same_v<T, bool>, int, T>;

template <class T>
using mean_of = std::conditional_t<std::is_integral_v<T>, std::conditional_t<sizeof(T) == 8, double, float>, T>;

/// The exact sum of 64-bit integers, in two's complement. Standard C++ has no integer of 128 bits.
struct wide_integer {
  std::uint64_t low;
  std::uint64_t high;

  wide_integer() = default;

  template <std::integral T>
  MESHAX_HOST_DEVICE constexpr wide_integer(T value) : low(static_cast<std::uint64_t>(value)), high(0) {
    if constexpr (std::is_signed_v<T>) high = value < 0 ? ~high : high;
  }

  MESHAX_HOST_DEVICE wide_integer operator+() const { return *this; }

  MESHAX_HOST_DEVICE wide_integer operator+(wide_integer other) const {
    other.low += low;
    other.high += high + (other.low < low ? 1 : 0);
    return other;
  }

  MESHAX_HOST_DEVICE explicit operator double() const {
    // With a signed lower half, a small negative number does not cancel against the upper one.
    const auto upper = static_cast<std::int64_t>(high + (low >> 63));
    return static_cast<double>(upper) * 0x1p64 + static_cast<double>(static_cast<std::int64_t>(low));
  }
};

/// meshax knows how to add these. Any other type is added by its own `+`.
template <class T>
concept built_in_number =
    std::is_arithmetic_v<scalar_of<T>> || std::is_same_v<T, wide_integer> || computes_as_float<scalar_of<T>>;

/// The result of reducing a named value of T. As by `+`, a type without a sum of its own is promoted.
template <class T>
struct promotion : std::type_identity<T> {};
template <class T>
  requires(
      requires(T a) { +a; } &&
      !requires(T a) {
        { a + a } -> std::same_as<T>;
      })
struct promotion<T> : std::type_identity<decltype(+std::declval<T>())> {};

/// What that is accumulated in.
template <class T>
using accumulator_of =
    std::conditional_t<computes_as_float<T>, float, std::conditional_t<short_float_pair<T>, float_pair, T>>;

template <class T>
constexpr bool check_mean() {
  constexpr bool fits = built_in_number<T> && !(cuda_vector<T> && std::is_integral_v<scalar_of<T>>);
  static_assert(fits,
                "meshax: pmean takes built-in and complex numbers, and CUDA's vectors of floats; for any other type, "
                "divide psum's result by axis_size yourself");
  return fits;
}

/// What a mean of T is summed in. It cannot wrap.
template <class T>
using mean_sum_of =
    std::conditional_t<std::is_integral_v<T>, std::conditional_t<sizeof(T) == 8, wide_integer, double>, sum_of<T>>;

/// Sums of T have a rounding error, which would grow with their length.
template <class T>
concept inexact = std::floating_point<scalar_of<T>>;

/// The most terms that are added one after another before a `carry`.
inline constexpr index_t block_terms = 64;

/// Moves the sum of a block of terms into `total`. What the total is too coarse to take stays in `block`, where the
/// next terms join it, so the error of a sum is that of its blocks however many there are (Kahan's method).
template <inexact T>
MESHAX_HOST_DEVICE void carry(T& block, T& total) {
  if constexpr (!std::floating_point<T>) {
    using part = scalar_of<T>;
    constexpr std::size_t parts = sizeof(T) / sizeof(part);
    for (std::size_t p = 0; p < parts; ++p)
      carry(reinterpret_cast<part*>(&block)[p], reinterpret_cast<part*>(&total)[p]);
  } else {
    const T sum = total + block;
    const T rest = block - (sum - total);
    total = sum;
    block = rest * 0 == 0 ? rest : 0;  // An infinite sum leaves no rest, and must not become NaN.
  }
}

}  // namespace meshax::detail
