#pragma once

#include <type_traits>

#include <meshax/core/axis_algebra.hpp>
#include <meshax/core/config.hpp>

namespace meshax {

/// The most axes that a mesh can have.
inline constexpr int max_axes = 6;

namespace detail {

/// Positions of axes in a mesh, major first.
struct axis_list {
  int count = 0;
  int at[max_axes] = {};

  friend constexpr bool operator==(const axis_list&, const axis_list&) = default;
};

/// A bit for each position.
using axis_mask = unsigned;
inline constexpr axis_mask every_axis = (1U << max_axes) - 1;

constexpr axis_mask mask_of(const axis_list& list) {
  axis_mask mask = 0;
  for (int i = 0; i < list.count; ++i) mask |= 1U << list.at[i];
  return mask;
}

/// The sizes of a mesh's axes. Devices are numbered in row-major order.
struct mesh_shape {
  int rank = 0;
  int sizes[max_axes] = {};

  MESHAX_HOST_DEVICE constexpr int stride(int axis) const {
    int result = 1;
    for (int a = axis + 1; a < rank; ++a) result *= sizes[a];
    return result;
  }
  MESHAX_HOST_DEVICE constexpr int devices() const { return stride(-1); }
  MESHAX_HOST_DEVICE constexpr int coordinate(int device, int axis) const {
    return device / stride(axis) % sizes[axis];
  }

  MESHAX_HOST_DEVICE constexpr int size(const axis_list& over) const {
    int result = 1;
    for (int i = 0; i < over.count; ++i) result *= sizes[over.at[i]];
    return result;
  }

  /// A device's index along `over`.
  MESHAX_HOST_DEVICE constexpr int index(int device, const axis_list& over) const {
    int result = 0;
    for (int i = 0; i < over.count; ++i) result = result * sizes[over.at[i]] + coordinate(device, over.at[i]);
    return result;
  }

  /// The device at `position` along `over` that shares its other coordinates with `device`.
  MESHAX_HOST_DEVICE constexpr int peer(int device, const axis_list& over, int position) const {
    for (int i = over.count - 1; i >= 0; --i) {
      const int axis = over.at[i];
      device += (position % sizes[axis] - coordinate(device, axis)) * stride(axis);
      position /= sizes[axis];
    }
    return device;
  }

  friend constexpr bool operator==(const mesh_shape&, const mesh_shape&) = default;
};

template <class Axis, class... MeshAxes>
constexpr int position_of(axes<MeshAxes...> /*mesh*/) {
  int position = 0;
  (void)((std::is_same_v<Axis, MeshAxes> || (++position, false)) || ...);
  return position;
}

template <class MeshAxes, class... Axes>
constexpr axis_list positions_of(axes<Axes...> /*selection*/) {
  return {sizeof...(Axes), {position_of<Axes>(MeshAxes{})...}};
}

/// Checks a selection of axes and turns it into a value.
template <class Selection, class MeshAxes>
constexpr axis_list lower_axes() {
  if constexpr (check_axes<Selection, MeshAxes>()) {
    return positions_of<MeshAxes>(axis_list_of<Selection>{});
  } else {
    return {};
  }
}

}  // namespace detail
}  // namespace meshax
