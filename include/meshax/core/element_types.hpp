#pragma once

// The one table of the element types that meshax knows the bits of. NCCL's, Zarr's and DLPack's codes derive from it.

#include <array>
#include <concepts>
#include <cstddef>
#include <limits>
#include <string_view>
#include <type_traits>

#include <meshax/core/half.hpp>

// Declared here, so that no order of includes can hide them from the table. Their headers are slow to parse.
struct __half;
struct __nv_bfloat16;

namespace meshax::detail {

/// What an element's bits mean. C++ types that agree in that, such as long and long long, have the same one.
struct data_type {
  enum class family { boolean, signed_integer, unsigned_integer, real, brain_real, complex };

  std::string_view name;  // NumPy's, which checkpoints store
  family kind = family::boolean;
  std::size_t bytes = 0;

  constexpr bool known() const { return bytes != 0; }
  constexpr int bits() const { return 8 * static_cast<int>(bytes); }

  friend bool operator==(const data_type&, const data_type&) = default;
};

inline constexpr std::array<data_type, 15> data_types{{
    {"bool", data_type::family::boolean, 1},
    {"int8", data_type::family::signed_integer, 1},
    {"int16", data_type::family::signed_integer, 2},
    {"int32", data_type::family::signed_integer, 4},
    {"int64", data_type::family::signed_integer, 8},
    {"uint8", data_type::family::unsigned_integer, 1},
    {"uint16", data_type::family::unsigned_integer, 2},
    {"uint32", data_type::family::unsigned_integer, 4},
    {"uint64", data_type::family::unsigned_integer, 8},
    {"float16", data_type::family::real, 2},
    {"bfloat16", data_type::family::brain_real, 2},
    {"float32", data_type::family::real, 4},
    {"float64", data_type::family::real, 8},
    {"complex64", data_type::family::complex, 8},
    {"complex128", data_type::family::complex, 16},
}};

/// T, or meshax's own type with the same bits, which computes on both sides and needs no CUDA.
template <class T>
using portable = std::conditional_t<std::is_same_v<T, __half>, half,
                                    std::conditional_t<std::is_same_v<T, __nv_bfloat16>, bfloat16, T>>;

/// std::complex, cuda::std::complex or thrust::complex.
template <class T>
concept complex_number = requires(const T& z) {
  z.real();
  z.imag();
} && sizeof(T) == 2 * sizeof(typename T::value_type);

/// half, bfloat16, or their like from any library. The table has only ours and CUDA's, since a conversion to float does
/// not tell what the bits are.
template <class T>
concept short_float = std::is_class_v<T> && std::is_trivially_copyable_v<T> && sizeof(T) == 2 &&
                      requires(T value) { static_cast<T>(static_cast<float>(value)); };

/// A 16-bit float that meshax computes with as a float: one of the table's, or any that has no `+` of its own.
template <class T>
concept computes_as_float =
    short_float<T> && (std::is_same_v<portable<T>, half> || std::is_same_v<portable<T>, bfloat16> || !requires(T a) {
      { a + a } -> std::same_as<T>;
    });

/// 16-bit floats are summed as floats and rounded once, since a half that has reached 2048 no longer counts ones.
template <class T>
using sum_of = std::conditional_t<short_float<T>, float, T>;

constexpr data_type find_data_type(data_type::family kind, std::size_t bytes) {
  for (const data_type& type : data_types) {
    if (type.kind == kind && type.bytes == bytes) return type;
  }
  return {};
}

/// An enumeration has the entry of its underlying integer. Structs, 128-bit integers, long double and complex numbers
/// of other parts than float and double are not `known`.
template <class Element>
constexpr data_type find_data_type() {
  using T = portable<std::remove_cv_t<Element>>;
  using family = data_type::family;
  if constexpr (std::is_enum_v<T>) {
    return find_data_type<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return find_data_type(family::boolean, sizeof(T));
  } else if constexpr (std::is_integral_v<T>) {
    return find_data_type(std::is_signed_v<T> ? family::signed_integer : family::unsigned_integer, sizeof(T));
  } else if constexpr (std::is_floating_point_v<T>) {
    // C++23's std::bfloat16_t has 8 digits.
    return find_data_type(std::numeric_limits<T>::digits == 8 ? family::brain_real : family::real, sizeof(T));
  } else if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16>) {
    return find_data_type(std::is_same_v<T, half> ? family::real : family::brain_real, sizeof(T));
  } else if constexpr (complex_number<T>) {
    return std::floating_point<typename T::value_type> ? find_data_type(family::complex, sizeof(T)) : data_type{};
  } else {
    return {};
  }
}

}  // namespace meshax::detail
