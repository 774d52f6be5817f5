#pragma once

// CUDA's vector types, such as float4, __half2 and cuComplex, which is a float2. Arithmetic treats them part by part.
// Nothing here needs CUDA's headers, so no order of includes can hide a type.

#include <concepts>
#include <cstddef>
#include <type_traits>

#include <meshax/core/config.hpp>

struct __half2;
struct __nv_bfloat162;

namespace meshax::detail {

/// These are plain bits, though they declare constructors to copy them.
template <class T>
concept short_float_pair =
    std::same_as<std::remove_cv_t<T>, __half2> || std::same_as<std::remove_cv_t<T>, __nv_bfloat162>;

/// What those are summed in.
struct float_pair {
  float x, y;
};

// Declaring names like float4 could clash with a caller's own. But a class has its name as a member. Without
// its own `requires`, a name that is absent makes nvcc 12.4 drop all the alternatives.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define MESHAX_DETAIL_IS(name) (requires { requires std::same_as<T, struct T::name>; })
#define MESHAX_DETAIL_VECTORS_OF(part) \
  (MESHAX_DETAIL_IS(part##1) || MESHAX_DETAIL_IS(part##2) || MESHAX_DETAIL_IS(part##3) || MESHAX_DETAIL_IS(part##4))
#define MESHAX_DETAIL_WIDE_VECTORS_OF(part) \
  (MESHAX_DETAIL_VECTORS_OF(part) || MESHAX_DETAIL_IS(part##4_16a) || MESHAX_DETAIL_IS(part##4_32a))
// NOLINTEND(bugprone-macro-parentheses)

template <class T>
concept has_vector_name =
    MESHAX_DETAIL_VECTORS_OF(float) || MESHAX_DETAIL_WIDE_VECTORS_OF(double) || MESHAX_DETAIL_VECTORS_OF(int) ||
    MESHAX_DETAIL_VECTORS_OF(uint) || MESHAX_DETAIL_VECTORS_OF(char) || MESHAX_DETAIL_VECTORS_OF(uchar) ||
    MESHAX_DETAIL_VECTORS_OF(short) || MESHAX_DETAIL_VECTORS_OF(ushort) || MESHAX_DETAIL_WIDE_VECTORS_OF(long) ||
    MESHAX_DETAIL_WIDE_VECTORS_OF(ulong) || MESHAX_DETAIL_WIDE_VECTORS_OF(longlong) ||
    MESHAX_DETAIL_WIDE_VECTORS_OF(ulonglong);

#undef MESHAX_DETAIL_WIDE_VECTORS_OF
#undef MESHAX_DETAIL_VECTORS_OF
#undef MESHAX_DETAIL_IS

template <class T>
concept has_y = requires(T value) { value.y; };
template <class T>
concept has_z = requires(T value) { value.z; };
template <class T>
concept has_w = requires(T value) { value.w; };

template <class T>
inline constexpr std::size_t part_count = 1 + (has_y<T> ? 1 : 0) + (has_z<T> ? 1 : 0) + (has_w<T> ? 1 : 0);

template <class T>
concept cuda_vector =
    short_float_pair<T> || std::same_as<T, float_pair> ||
    (std::is_arithmetic_v<decltype(T::x)> && has_vector_name<T> && sizeof(T) == sizeof(T::x) * part_count<T>);

/// The vector of `f(parts...)`, for each place in the vectors.
template <class F, cuda_vector T, class... Others>
MESHAX_HOST_DEVICE T map_parts(const F& f, T first, const Others&... others) {
  first.x = f(first.x, others.x...);
  if constexpr (has_y<T>) first.y = f(first.y, others.y...);
  if constexpr (has_z<T>) first.z = f(first.z, others.z...);
  if constexpr (has_w<T>) first.w = f(first.w, others.w...);
  return first;
}

template <class To, class From>
concept vectors_alike = cuda_vector<To> && cuda_vector<From> && part_count<To> == part_count<From>;

template <class To, class From>
  requires vectors_alike<To, From>
MESHAX_HOST_DEVICE To convert_parts(const From& from) {
  return map_parts([](auto part, auto given) { return static_cast<decltype(part)>(given); }, To{}, from);
}

}  // namespace meshax::detail
