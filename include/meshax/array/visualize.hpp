#pragma once

// Draws which devices hold which part of an array.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/array/sharded_array.hpp>

namespace meshax {
namespace detail {

MESHAX_INLINE std::string range_text(interval range);

/// "CPU 0,2" or "GPU 4-7", over several lines if the list is long.
MESHAX_INLINE std::vector<std::string> holders_text(std::string_view kind, std::span<const int> ids);

/// Boxes with labels above and to the left. The text in them is ASCII, so that its length is its width.
struct text_grid {
  std::vector<std::string> row_labels;
  std::vector<std::string> column_labels;
  std::vector<std::vector<std::string>> cells;  // row-major, each a list of lines

  MESHAX_INLINE std::string draw() const;
};

MESHAX_INLINE std::string heading_of(const placement& where, std::span<const std::string_view> names);
MESHAX_INLINE std::string draw_placement(const placement& where, std::span<const std::string_view> names,
                                         std::string_view kind);

template <class... Axes>
std::vector<std::string_view> names_of(axes<Axes...> /*mesh*/) {
  return {Axes::name()...};
}

}  // namespace detail

/// A drawing, in UTF-8, of the array's blocks: the indices of each, and the numbers of the devices that hold it. The
/// last two dimensions form a grid, and there is one grid for each block of the others. It reads no elements, and is
/// collective when the array's `extent` is.
template <mesh_array Array>
std::string visualize_array_sharding(const Array& array) {
  using mesh_type = typename Array::mesh_type;
  return detail::draw_placement(detail::access::state(array).placed(),
                                detail::names_of(typename mesh_type::axes_type{}),
                                mesh_type::platform_type::on_host ? "CPU" : "GPU");
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/visualize.ipp>
#endif
