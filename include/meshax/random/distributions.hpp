#pragma once

// Random numbers in an element function, a kernel or host code. `index` picks an element, in row-major order, of the
// array that JAX makes from the same key; that of a single number is 0. With `into`, a view gets that whole array.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include <meshax/core/element_types.hpp>
#include <meshax/core/into.hpp>
#include <meshax/core/mistake.hpp>
#include <meshax/core/view.hpp>
#include <meshax/random/inverse_erf.hpp>
#include <meshax/random/key.hpp>

namespace meshax {
namespace detail {

template <class T>
struct bits_sampler {
  static_assert(std::is_unsigned_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8,
                "meshax: random bits are unsigned integers; use one of std::uint8_t to std::uint64_t");
  random::prng_key key;

  MESHAX_HOST_DEVICE constexpr T at(index_t index) const {
    const random::prng_key both = threefry(key, static_cast<std::uint64_t>(index));
    return static_cast<T>(sizeof(T) == 8 ? std::uint64_t{both.words[0]} << 32 | both.words[1]
                                         : both.words[0] ^ both.words[1]);
  }
};

/// The bits of a T's fraction, or zero for a type that has no distributions.
template <class T>
inline constexpr int fraction_bits = std::is_same_v<T, double>               ? 52
                                     : std::is_same_v<T, float>              ? 23
                                     : std::is_same_v<portable<T>, half>     ? 10
                                     : std::is_same_v<portable<T>, bfloat16> ? 7
                                                                             : 0;

/// Computes in `wide`, and rounds to T wherever JAX does.
template <class T>
struct real_sampling {
  static_assert(fraction_bits<T> != 0,
                "meshax: uniform and normal give float, double, half or bfloat16; for integers, use random::bits");
  static constexpr int fraction = fraction_bits<T> != 0 ? fraction_bits<T> : 23;
  static constexpr bool is_short = fraction < 23;
  using wide = std::conditional_t<fraction == 52, double, float>;

  MESHAX_HOST_DEVICE static wide rounded(wide x) {
    if constexpr (is_short) x = portable<T>(x);
    return x;
  }

  MESHAX_HOST_DEVICE static T narrowed(wide x) {
    if constexpr (is_short) {
      return same_bits<T>(portable<T>(x));
    } else {
      return static_cast<T>(x);
    }
  }

  /// A multiple of 2^-fraction in [0, 1).
  MESHAX_HOST_DEVICE static wide unit(random::prng_key key, index_t index) {
    using word = std::conditional_t<is_short, std::conditional_t<fraction == 7, std::uint8_t, std::uint16_t>,
                                    std::conditional_t<fraction == 23, std::uint32_t, std::uint64_t>>;
    using whole = std::conditional_t<fraction == 52, std::int64_t, std::int32_t>;
    const auto high = static_cast<whole>(bits_sampler<word>{key}.at(index) >> (8 * sizeof(word) - fraction));
    return static_cast<wide>(high) / static_cast<wide>(whole{1} << fraction);
  }
};

template <class T>
struct uniform_sampler {
  using real = real_sampling<T>;
  using wide = typename real::wide;
  random::prng_key key;
  wide low;
  wide span;

  MESHAX_HOST_DEVICE uniform_sampler(random::prng_key from, double minval, double maxval)
      : key(from),
        low(real::rounded(static_cast<wide>(minval))),
        span(real::rounded(real::rounded(static_cast<wide>(maxval)) - low)) {}

  MESHAX_HOST_DEVICE T at(index_t index) const {
    const wide unit = real::unit(key, index);
    // Left to the compiler, whether this is fused would depend on the flags and the device.
    const wide value = real::is_short ? real::rounded(unit * span) + low : std::fma(unit, span, low);
    return real::narrowed(value < low ? low : value);
  }
};

template <class T>
struct normal_sampler {
  using real = real_sampling<T>;
  using wide = typename real::wide;
  random::prng_key key;

  MESHAX_HOST_DEVICE T at(index_t index) const {
    constexpr wide above_minus_one = wide{0.5} / static_cast<wide>(std::int64_t{1} << real::fraction) - 1;
    const wide erf_of_result = 2 * real::unit(key, index) + above_minus_one;
    return real::narrowed(real::rounded(inverse_erf(erf_of_result)) *
                          real::rounded(static_cast<wide>(1.4142135623730951)));
  }
};

/// `number` counts the elements of the dimensions that `index` has fixed. The loop vectorises only if all is inlined.
template <class Sampler, class View, class... I>
[[gnu::flatten]] MESHAX_HOST_DEVICE void sample_view(const Sampler& sampler, const View& out, index_t number,
                                                     I... index) {
  static_assert(!std::is_const_v<typename View::element_type>, "meshax: the memory given to into() is const");
  if constexpr (sizeof...(I) < View::rank()) {
    const auto extent = static_cast<index_t>(out.extent(sizeof...(I)));
    for (index_t i = 0; i < extent; ++i) sample_view(sampler, out, number * extent + i, index..., i);
  } else if constexpr (!std::is_const_v<typename View::element_type>) {
    out(index...) = sampler.at(number);
  }
}

}  // namespace detail

namespace random {

/// Random bits, as an unsigned integer.
template <class T = std::uint32_t, std::integral I = index_t>
MESHAX_HOST_DEVICE constexpr T bits(prng_key from, I index = 0) {
  return detail::bits_sampler<T>{from}.at(static_cast<index_t>(index));
}

/// A number in [0, 1).
template <class T = float, std::integral I = index_t>
MESHAX_HOST_DEVICE T uniform(prng_key from, I index = 0) {
  return detail::real_sampling<T>::narrowed(detail::real_sampling<T>::unit(from, static_cast<index_t>(index)));
}

/// A number between `minval` and `maxval`.
template <class T = float, std::integral I>
MESHAX_HOST_DEVICE T uniform(prng_key from, I index, double minval, double maxval) {
  return detail::uniform_sampler<T>(from, minval, maxval).at(static_cast<index_t>(index));
}

template <class T = float>
MESHAX_HOST_DEVICE T uniform(prng_key from, double minval, double maxval) {
  return uniform<T>(from, 0, minval, maxval);
}

/// A number from the standard normal distribution. It differs from JAX's only in rounding.
template <class T = float, std::integral I = index_t>
MESHAX_HOST_DEVICE T normal(prng_key from, I index = 0) {
  return detail::normal_sampler<T>{from}.at(static_cast<index_t>(index));
}

// These fill a view on the calling thread.

template <detail::any_mdspan View>
MESHAX_HOST_DEVICE void bits(prng_key from, detail::into_argument<View> to) {
  detail::sample_view(detail::bits_sampler<typename View::value_type>{from}, to.target, 0);
}

template <detail::any_mdspan View>
MESHAX_HOST_DEVICE void uniform(prng_key from, detail::into_argument<View> to, double minval = 0, double maxval = 1) {
  detail::sample_view(detail::uniform_sampler<typename View::value_type>(from, minval, maxval), to.target, 0);
}

template <detail::any_mdspan View>
MESHAX_HOST_DEVICE void normal(prng_key from, detail::into_argument<View> to) {
  detail::sample_view(detail::normal_sampler<typename View::value_type>{from}, to.target, 0);
}

// A shape of one extent would otherwise be taken for an index.
#define MESHAX_DETAIL_NO_SHAPE_OR_SEED(name)                                                                         \
  template <class T = float, class I, class... Rest>                                                                 \
  MESHAX_HOST_DEVICE T name(prng_key, std::initializer_list<I>, Rest...) {                                           \
    static_assert(detail::never<I>, "meshax: the shape is that of the target: random::" #name "(key, into(array))"); \
    return {};                                                                                                       \
  }                                                                                                                  \
  template <class T = float, std::integral Seed, class... Rest>                                                      \
  MESHAX_HOST_DEVICE T name(Seed, Rest...) {                                                                         \
    static_assert(detail::never<Seed>, "meshax: make a key of the seed: random::" #name "(random::key(seed))");      \
    return {};                                                                                                       \
  }

MESHAX_DETAIL_NO_SHAPE_OR_SEED(bits)
MESHAX_DETAIL_NO_SHAPE_OR_SEED(normal)
MESHAX_DETAIL_NO_SHAPE_OR_SEED(uniform)

#undef MESHAX_DETAIL_NO_SHAPE_OR_SEED

}  // namespace random
}  // namespace meshax
