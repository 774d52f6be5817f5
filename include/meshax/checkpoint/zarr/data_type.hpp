#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include <meshax/core/half.hpp>

namespace meshax::detail {

using element_bytes_value = std::array<std::byte, 16>;

static_assert(std::endian::native == std::endian::little, "meshax: checkpoints need a little-endian host");

/// An element type under its Zarr name.
struct data_type {
  enum class family { boolean, signed_integer, unsigned_integer, real, brain_real, complex };

  std::string_view name;
  family kind = family::boolean;
  std::size_t bytes = 0;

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

/// The complex types of the standard library, of libcu++ and of Thrust.
template <class T>
concept complex_element = requires(const T& z) {
  z.real();
  z.imag();
  requires std::floating_point<typename T::value_type> && sizeof(T) == 2 * sizeof(typename T::value_type);
};

/// Has no bytes if Zarr has no such type.
template <class T>
constexpr data_type find_data_type() {
  using family = data_type::family;
  family kind = family::real;
  if constexpr (std::is_same_v<T, bool>) {
    kind = family::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    kind = std::is_signed_v<T> ? family::signed_integer : family::unsigned_integer;
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    kind = family::brain_real;
  } else if constexpr (complex_element<T>) {
    kind = family::complex;
  } else if constexpr (!std::is_floating_point_v<T> && !std::is_same_v<T, half>) {
    return {};
  }
  for (const data_type& type : data_types) {
    if (type.kind == kind && type.bytes == sizeof(T)) return type;
  }
  return {};
}

template <class T>
constexpr data_type data_type_of() {
  constexpr data_type type = find_data_type<std::remove_const_t<T>>();
  static_assert(type.bytes != 0,
                "meshax: a checkpoint holds bool, integers, half, bfloat16, float, double and complex numbers; save a "
                "struct as one array for each member");
  return type;
}

}  // namespace meshax::detail
