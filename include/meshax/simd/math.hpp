#pragma once

// Functions of numbers and of packs, on the host and in kernels, so that one lanewise function serves all of them.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(__SSE2__) && !defined(__CUDA_ARCH__)
#include <emmintrin.h>
#endif

#include <meshax/core/cuda_vectors.hpp>
#include <meshax/core/element_types.hpp>
#include <meshax/simd/pack.hpp>

namespace meshax {
namespace detail {

template <class T, class Like>
struct with_lane {
  using type = T;
};
template <class T, any_pack Like>
struct with_lane<T, Like> {
  using type = pack<T, Like::lanes>;
};

/// T if `Like` is a number, and a pack of T if it is a pack.
template <class T, class Like>
using like = typename with_lane<T, Like>::type;

template <class X>
concept real = pack_or_number<X> && std::floating_point<lane_of<X>>;

template <class To, class From>
MESHAX_HOST_DEVICE like<To, From> lane_bits(const From& from) {
  like<To, From> to;
  if constexpr (!any_pack<From>) {
    memcpy(&to, &from, sizeof(to));
  } else if constexpr (From::width == 1) {
    for (int p = 0; p < From::parts; ++p) to.part[p] = lane_bits<To>(from.part[p]);
  } else {
    for (int p = 0; p < From::parts; ++p) to.part[p] = reinterpret_cast<typename decltype(to)::part_type>(from.part[p]);
  }
  return to;
}

template <class T, int Lanes, class F>
MESHAX_HOST_DEVICE pack<T, Lanes> each_lane(const pack<T, Lanes>& x, F f) {
  T values[Lanes];
  x.store(values);
  for (T& value : values) value = f(value);
  return pack<T, Lanes>::load(values);
}

/// Compilers leave std::sqrt scalar where it may set errno. Elsewhere they use the widest vectors.
template <class T, int Lanes>
MESHAX_HOST_DEVICE pack<T, Lanes> square_roots(const pack<T, Lanes>& x) {
#if defined(__SSE2__) && !defined(__CUDA_ARCH__)
#ifdef __NO_MATH_ERRNO__
  constexpr bool by_fours = Lanes == 4;
#else
  constexpr bool by_fours = Lanes % 4 == 0;
#endif
  if constexpr (by_fours && std::is_same_v<T, float>) {
    float values[Lanes];
    x.store(values);
    for (int l = 0; l < Lanes; l += 4) _mm_storeu_ps(values + l, _mm_sqrt_ps(_mm_loadu_ps(values + l)));
    return pack<T, Lanes>::load(values);
  } else
#endif
    return each_lane(x, [](auto value) { return std::sqrt(value); });
}

}  // namespace detail

/// `condition ? a : b`, for each lane. Both sides have been computed, which for packs cannot trap.
template <class Condition, detail::pack_or_number A, detail::pack_or_number B>
  requires(detail::pack_or_number<Condition> || detail::any_mask<Condition>)
MESHAX_HOST_DEVICE auto select(const Condition& condition, const A& a, const B& b) {
  using T = std::common_type_t<detail::lane_of<A>, detail::lane_of<B>>;
  if constexpr (detail::any_pack<Condition>) {
    return select(condition != 0, a, b);
  } else if constexpr (detail::any_mask<Condition>) {
    constexpr int lanes = Condition::bits_type::lanes;
    using wide = pack<decltype(+T{}), lanes>;
    const pack<detail::signed_of_size<sizeof(+T{})>, lanes> bits(condition.bits);
    wide result(a);
    const wide otherwise(b);
    for (int p = 0; p < wide::parts; ++p) result.part[p] = bits.part[p] != 0 ? result.part[p] : otherwise.part[p];
    return pack<T, lanes>(result);
  } else {
    using result = detail::like<T, std::conditional_t<detail::any_pack<A>, A, B>>;
    return condition ? static_cast<result>(a) : static_cast<result>(b);
  }
}

/// Whether the condition holds in some lane.
MESHAX_HOST_DEVICE constexpr bool any(bool condition) { return condition; }

template <class Bits, int Lanes>
MESHAX_HOST_DEVICE bool any(const mask<Bits, Lanes>& condition) {
  Bits values[Lanes];
  condition.bits.store(values);
  Bits seen = 0;
  for (const Bits value : values) seen |= value;
  return seen != 0;
}

/// Each lane as a T: static_cast for a number or a pack.
template <detail::number T, detail::pack_or_number X>
MESHAX_HOST_DEVICE detail::like<T, X> cast(const X& x) {
  return static_cast<detail::like<T, X>>(x);
}

namespace detail {

/// `chosen`, but NaN where `b` is. It costs nothing if `b` is a constant.
template <class B, class Chosen>
MESHAX_HOST_DEVICE Chosen keep_nan([[maybe_unused]] const B& b, const Chosen& chosen) {
  if constexpr (real<B>) {
    return meshax::select(b != b, b, chosen);  // NOLINT(misc-redundant-expression)
  } else {
    return chosen;
  }
}

}  // namespace detail

/// NaN if either is, as in JAX. One in `a` fails the comparison and stays.
template <detail::pack_or_number A, detail::pack_or_number B>
MESHAX_HOST_DEVICE auto min(const A& a, const B& b) {
  return detail::keep_nan(b, select(b < a, b, a));
}

/// NaN if either is.
template <detail::pack_or_number A, detail::pack_or_number B>
MESHAX_HOST_DEVICE auto max(const A& a, const B& b) {
  return detail::keep_nan(b, select(a < b, b, a));
}

namespace detail {

template <class X>
concept number_or_short_float = number<X> || computes_as_float<X>;

/// Operands that the functions above do not take: 16-bit floats, perhaps beside a number, or two of CUDA's vectors.
template <class A, class B>
concept class_operands = (number_or_short_float<A> && number_or_short_float<B> && !(number<A> && number<B>)) ||
                         (cuda_vector<A> && std::same_as<A, B>);

/// A 16-bit float stays one beside its like or an integer, as a float does.
template <class A, class B>
using common_float =
    std::conditional_t<std::is_same_v<A, B> || std::is_integral_v<B>, A,
                       std::conditional_t<std::is_integral_v<A>, B, std::common_type_t<sum_of<A>, sum_of<B>>>>;

template <class To, class From>
MESHAX_HOST_DEVICE To to_float_type(const From& value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else {
    return static_cast<To>(static_cast<sum_of<To>>(static_cast<sum_of<From>>(value)));
  }
}

template <bool Largest>
struct extreme_function {
  template <class A, class B>
  MESHAX_HOST_DEVICE common_float<A, B> operator()(const A& a, const B& b) const {
    if constexpr (cuda_vector<A>) {
      return map_parts(*this, a, b);
    } else {
      using wide = sum_of<common_float<A, B>>;
      const auto first = to_float_type<wide>(a);
      const auto second = to_float_type<wide>(b);
      return to_float_type<common_float<A, B>>(Largest ? meshax::max(first, second) : meshax::min(first, second));
    }
  }
};

}  // namespace detail

// The same for 16-bit floats and, part by part, for CUDA's vectors.

template <class A, class B>
  requires detail::class_operands<A, B>
MESHAX_HOST_DEVICE auto min(const A& a, const B& b) {
  return detail::extreme_function<false>{}(a, b);
}

template <class A, class B>
  requires detail::class_operands<A, B>
MESHAX_HOST_DEVICE auto max(const A& a, const B& b) {
  return detail::extreme_function<true>{}(a, b);
}

template <detail::number Condition, class A, class B>
  requires detail::class_operands<A, B>
MESHAX_HOST_DEVICE auto select(const Condition& condition, const A& a, const B& b) {
  using result = detail::common_float<A, B>;
  return condition ? detail::to_float_type<result>(a) : detail::to_float_type<result>(b);
}

template <detail::pack_or_number X>
MESHAX_HOST_DEVICE auto abs(const X& x) {
  return select(x <= 0, 0 - x, x);
}

/// One instruction for a pack, given -fno-math-errno.
template <detail::real X>
MESHAX_HOST_DEVICE auto sqrt(const X& x) {
  if constexpr (detail::any_pack<X>) {
    return detail::square_roots(x);
  } else {
    return std::sqrt(x);
  }
}

/// A call for each lane.
template <detail::real X>
MESHAX_HOST_DEVICE auto log(const X& x) {
  if constexpr (detail::any_pack<X>) {
    return detail::each_lane(x, [](auto value) { return std::log(value); });
  } else {
    return std::log(x);
  }
}

namespace detail {

/// exp(x) = 2^n exp(r), with n the integer nearest x / ln 2 and a minimax polynomial for exp(r). It has no branch and
/// no call, so loops around it vectorise.
template <class X>
MESHAX_HOST_DEVICE X float_exp(const X& argument) {
  // Adding this leaves n plus twice the exponent's bias in the low bits.
  constexpr float rounder = 0x1.8p23F + 254;
  const X x = meshax::min(meshax::max(argument, -104.F), 89.F);
  const auto biased = lane_bits<std::uint32_t>(x * 0x1.715476p0F + rounder);
  // The step through integers keeps -ffast-math from cancelling the rounding. g++ would convert a pack through memory.
  const X n = lane_bits<float>(biased - 254U) - 0x1.8p23F;
  const X r = x - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F;
  const X tail = (r * 0.0013814567F + 0.008368738F) * r + 0.04166839F;
  const X series = (((tail * r + 0.16666521F) * r + 0.49999994F) * r + 1.F) * r + 1.F;
  // Two factors, because 2^n alone leaves the range of normal floats at both ends.
  const auto half_of = biased >> 1;
  return series * lane_bits<float>(half_of << 23) * lane_bits<float>((biased - half_of) << 23);
}

}  // namespace detail

/// For floats on a CPU it vectorises, and is within 2 ulp. Otherwise it is the platform's exp.
template <detail::real X>
MESHAX_HOST_DEVICE auto exp(const X& x) {
#ifdef __CUDA_ARCH__
  constexpr bool on_cpu = false;
#else
  constexpr bool on_cpu = true;
#endif
  if constexpr (on_cpu && std::is_same_v<detail::lane_of<X>, float>) {
    return detail::float_exp<detail::like<float, X>>(x);
  } else if constexpr (detail::any_pack<X>) {
    return detail::each_lane(x, [](auto value) { return std::exp(value); });
  } else {
    return std::exp(x);
  }
}

}  // namespace meshax
