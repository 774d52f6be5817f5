#pragma once

// What a lanewise function gets in place of a number. It is built on the compiler's vector extensions, because nvcc
// accepts those and no SIMD library. Operators promote as the scalar ones do, so both give the same answer.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <meshax/core/config.hpp>
#include <meshax/simd/instruction_set.hpp>

namespace meshax {
namespace detail {

template <class T, int Width>
struct native_vector {
  using element = T;
  typedef T type __attribute__((vector_size(Width * sizeof(T))));  // NOLINT(modernize-use-using): g++ needs typedef
};

/// One lane is a plain number, which kernels can hold and loops can vectorise.
template <class T>
  requires(!std::is_same_v<T, bool>)
struct native_vector<T, 1> {
  using element = T;
  using type = T;
};

/// There are no vectors of bool.
template <int Width>
struct native_vector<bool, Width> : native_vector<unsigned char, Width> {};

template <std::size_t Bytes>
using signed_of_size = std::conditional_t<Bytes == 8, std::int64_t, std::int32_t>;

template <class X>
concept number = std::is_arithmetic_v<X>;

template <class X>
concept lane_value = number<X> && sizeof(X) <= 8;

template <class X>
concept any_pack = requires { typename X::lane_type; };

template <class X>
concept any_mask = requires { typename X::bits_type; };

template <class X>
concept pack_or_number = any_pack<X> || number<X>;

template <class A, class B>
concept pack_operands = pack_or_number<A> && pack_or_number<B> && (any_pack<A> || any_pack<B>);

// Empty for other types, because clang forms an operator's return type before it checks the constraints.
template <class X>
struct lane_traits {};
template <number X>
struct lane_traits<X> {
  using type = X;
  static constexpr int lanes = 1;
};
template <any_pack X>
struct lane_traits<X> {
  using type = typename X::lane_type;
  static constexpr int lanes = X::lanes;
};

template <class X>
using lane_of = typename lane_traits<X>::type;

template <class A, class B>
// NOLINTNEXTLINE(misc-redundant-expression)
inline constexpr int lanes_of = any_pack<A> ? lane_traits<A>::lanes : lane_traits<B>::lanes;

}  // namespace detail

inline namespace MESHAX_SIMD_NAMESPACE {

/// One number for each of `Lanes` elements.
template <class T, int Lanes>
struct pack {
  using lane_type = T;
  static constexpr int lanes = Lanes;
  static constexpr int width = Lanes * sizeof(T) < MESHAX_SIMD_BYTES ? Lanes : int{MESHAX_SIMD_BYTES / sizeof(T)};
  static constexpr int parts = Lanes / width;
  using part_type = typename detail::native_vector<T, width>::type;

  part_type part[parts];

  pack() = default;

  template <detail::number U>
  MESHAX_HOST_DEVICE pack(U value) {
    const typename detail::native_vector<T, width>::element each = static_cast<T>(value);
    for (int p = 0; p < parts; ++p) {
      if constexpr (width == 1) {
        part[p] = each;
      } else {
        part[p] = each - part_type{};  // Unlike adding zero, this keeps the sign of -0.0.
      }
    }
  }

  template <class U>
  MESHAX_HOST_DEVICE pack(const pack<U, Lanes>& other) {
    U from[Lanes];
    T to[Lanes];
    other.store(from);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8_t is a number here
    for (int l = 0; l < Lanes; ++l) to[l] = static_cast<T>(from[l]);
    *this = load(to);
  }

  /// One where the mask is set, and zero elsewhere.
  template <detail::any_mask Mask>
  MESHAX_HOST_DEVICE pack(const Mask& set) : pack(-set.bits) {}

  MESHAX_HOST_DEVICE T operator[](int lane) const {
    if constexpr (width == 1) {
      return part[parts == 1 ? 0 : lane];
    } else {
      return part[lane / width][lane % width];
    }
  }

  MESHAX_HOST_DEVICE static pack load(const T* from) {
    pack result;
    for (int p = 0; p < parts; ++p) {
      if constexpr (width == 1) {
        result.part[p] = from[p];
      } else {
        part_type value;
        __builtin_memcpy(&value, from + index_t{p} * width, sizeof(value));
        result.part[p] = value;
      }
    }
    return result;
  }

  MESHAX_HOST_DEVICE void store(T* to) const {
    for (int p = 0; p < parts; ++p) {
      const part_type value = part[p];
      if constexpr (width == 1) {
        to[p] = value;
      } else {
        __builtin_memcpy(to + index_t{p} * width, &value, sizeof(value));
      }
    }
  }
};

/// What comparing packs gives. It does not convert to bool: use select or any.
template <class Bits, int Lanes>
struct mask {
  using bits_type = pack<Bits, Lanes>;
  bits_type bits;  // all ones or all zeros in each lane
};

}  // namespace MESHAX_SIMD_NAMESPACE

namespace detail {

template <class A, class B>
using promoted_pack = pack<decltype(lane_of<A>{} + lane_of<B>{}), lanes_of<A, B>>;

template <class A, class B>
using shifted_pack = pack<decltype(+lane_of<A>{}), lanes_of<A, B>>;

/// `a / b`, or `a % b`, for promoted integers, with JAX's results where C++ has none: a / 0 has all bits set, a % 0 is
/// a, and the lowest value over -1 wraps to itself.
template <bool Remainder, std::integral T>
MESHAX_HOST_DEVICE T divide(T a, T b) {
  if (b == 0) return Remainder ? a : ~T{0};
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return Remainder ? 0 : static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
  }
  return Remainder ? a % b : a / b;
}

/// The same for each lane, so one that select drops cannot trap. Floats divide as usual.
template <bool Remainder, class T, int Lanes>
MESHAX_HOST_DEVICE pack<T, Lanes> divide_lanes(const pack<T, Lanes>& a, const pack<T, Lanes>& b) {
  static_assert(!Remainder || std::is_integral_v<T>, "meshax: % takes integers");
  pack<T, Lanes> result;
  for (int p = 0; p < result.parts; ++p) {
    if constexpr (!std::is_integral_v<T>) {
      result.part[p] = a.part[p] / b.part[p];
    } else if constexpr (pack<T, Lanes>::width == 1) {
      result.part[p] = divide<Remainder>(a.part[p], b.part[p]);
    } else {
      using part = typename pack<T, Lanes>::part_type;
      const auto by_zero = reinterpret_cast<part>(b.part[p] == 0);
      part traps = by_zero;
      if constexpr (std::is_signed_v<T>) {
        constexpr T lowest = T{1} << (8 * sizeof(T) - 1);
        traps |= reinterpret_cast<part>((a.part[p] == lowest) & (b.part[p] == -1));
      }
      const part divisor = (b.part[p] & ~traps) | (traps & 1);
      result.part[p] = Remainder ? a.part[p] % divisor | (a.part[p] & by_zero) : a.part[p] / divisor | by_zero;
    }
  }
  return result;
}

}  // namespace detail

inline namespace MESHAX_SIMD_NAMESPACE {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are an operator and a template
#define MESHAX_PACK_ASSIGNMENT(assign, op)                               \
  template <class A, detail::pack_or_number B>                           \
    requires detail::any_pack<std::remove_reference_t<A>>                \
  MESHAX_HOST_DEVICE decltype(auto) operator assign(A&& a, const B& b) { \
    return static_cast<A&&>(a) = a op b;                                 \
  }

#define MESHAX_PACK_OPERATOR(op, result)                                               \
  template <class A, class B>                                                          \
    requires detail::pack_operands<A, B>                                               \
  MESHAX_HOST_DEVICE result<A, B> operator op(const A & a, const B & b) {              \
    result<A, B> left(a);                                                              \
    const result<A, B> right(b);                                                       \
    for (int p = 0; p < left.parts; ++p) left.part[p] = left.part[p] op right.part[p]; \
    return left;                                                                       \
  }                                                                                    \
  MESHAX_PACK_ASSIGNMENT(op## =, op)

MESHAX_PACK_OPERATOR(+, detail::promoted_pack)
MESHAX_PACK_OPERATOR(-, detail::promoted_pack)
MESHAX_PACK_OPERATOR(*, detail::promoted_pack)
MESHAX_PACK_OPERATOR(&, detail::promoted_pack)
MESHAX_PACK_OPERATOR(|, detail::promoted_pack)
MESHAX_PACK_OPERATOR(^, detail::promoted_pack)
MESHAX_PACK_OPERATOR(<<, detail::shifted_pack)
MESHAX_PACK_OPERATOR(>>, detail::shifted_pack)
#undef MESHAX_PACK_OPERATOR

#define MESHAX_PACK_DIVISION(op, remainder)                                              \
  template <class A, class B>                                                            \
    requires detail::pack_operands<A, B>                                                 \
  MESHAX_HOST_DEVICE detail::promoted_pack<A, B> operator op(const A & a, const B & b) { \
    using both = detail::promoted_pack<A, B>;                                            \
    return detail::divide_lanes<remainder>(both(a), both(b));                            \
  }                                                                                      \
  MESHAX_PACK_ASSIGNMENT(op## =, op)

MESHAX_PACK_DIVISION(/, false)
MESHAX_PACK_DIVISION(%, true)
#undef MESHAX_PACK_DIVISION
#undef MESHAX_PACK_ASSIGNMENT
// NOLINTEND(bugprone-macro-parentheses)

#define MESHAX_PACK_COMPARISON(op)                                                      \
  template <class A, class B>                                                           \
    requires detail::pack_operands<A, B>                                                \
  MESHAX_HOST_DEVICE auto operator op(const A& a, const B& b) {                         \
    using both = detail::promoted_pack<A, B>;                                           \
    const both left(a);                                                                 \
    const both right(b);                                                                \
    mask<detail::signed_of_size<sizeof(typename both::lane_type)>, both::lanes> result; \
    for (int p = 0; p < both::parts; ++p) {                                             \
      if constexpr (both::width == 1) {                                                 \
        result.bits.part[p] = left.part[p] op right.part[p] ? -1 : 0;                   \
      } else {                                                                          \
        result.bits.part[p] = left.part[p] op right.part[p];                            \
      }                                                                                 \
    }                                                                                   \
    return result;                                                                      \
  }

MESHAX_PACK_COMPARISON(<)
MESHAX_PACK_COMPARISON(<=)
MESHAX_PACK_COMPARISON(>)
MESHAX_PACK_COMPARISON(>=)
MESHAX_PACK_COMPARISON(==)
MESHAX_PACK_COMPARISON(!=)
#undef MESHAX_PACK_COMPARISON

template <class T, int Lanes>
MESHAX_HOST_DEVICE auto operator-(const pack<T, Lanes>& a) {
  pack<decltype(-T{}), Lanes> result(a);
  for (int p = 0; p < result.parts; ++p) result.part[p] = -result.part[p];
  return result;
}

template <class T, int Lanes>
MESHAX_HOST_DEVICE auto operator~(const pack<T, Lanes>& a) {
  return a ^ ~T{};
}

template <class A, int Lanes>
MESHAX_HOST_DEVICE mask<A, Lanes> operator!(const mask<A, Lanes>& a) {
  return {~a.bits};
}

template <class A, class B, int Lanes>
MESHAX_HOST_DEVICE mask<A, Lanes> operator&&(const mask<A, Lanes>& a, const mask<B, Lanes>& b) {
  return {a.bits & pack<A, Lanes>(b.bits)};
}

template <class A, class B, int Lanes>
MESHAX_HOST_DEVICE mask<A, Lanes> operator||(const mask<A, Lanes>& a, const mask<B, Lanes>& b) {
  return {a.bits | pack<A, Lanes>(b.bits)};
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax
