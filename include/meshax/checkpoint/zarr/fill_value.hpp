#pragma once

// A Zarr array's fill value, from JSON to the bytes of one element.

#include <cstdint>
#include <cstring>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/zarr/data_type.hpp>

namespace meshax::detail {

template <class T>
std::uint64_t bit_pattern(T value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

MESHAX_INLINE std::uint64_t parse_real_fill(const json_field& field, std::size_t bytes, bool brain);
MESHAX_INLINE std::uint64_t parse_integer_fill(const json_field& field, const data_type& type);
MESHAX_INLINE element_bytes_value parse_fill_value(const json_field& field, const data_type& type);
MESHAX_INLINE json zero_fill_value(const data_type& type);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/fill_value.ipp>
#endif
