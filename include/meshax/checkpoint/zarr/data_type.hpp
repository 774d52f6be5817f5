#pragma once

// Zarr has every type of core/element_types.hpp, under the same name.

#include <array>
#include <bit>
#include <cstddef>

#include <meshax/core/element_types.hpp>

namespace meshax::detail {

using element_bytes_value = std::array<std::byte, 16>;

static_assert(std::endian::native == std::endian::little, "meshax: checkpoints need a little-endian host");

template <class T>
constexpr data_type data_type_of() {
  constexpr data_type type = find_data_type<T>();
  static_assert(type.known(),
                "meshax: a checkpoint holds bool, integers and enumerations of up to 64 bits, meshax's and CUDA's "
                "16-bit floats, float, double, and complex numbers of those two; convert other numbers, and save a "
                "struct as one array for each member");
  return type;
}

}  // namespace meshax::detail
