#pragma once

#include <concepts>
#include <cstddef>

#include <meshax/array/sharded_array.hpp>

namespace meshax {

/// Which device holds which indices of an array. Kernels take it by value. Indices must be within the array.
template <std::size_t Rank>
class array_layout {
 public:
  MESHAX_HOST_DEVICE index_t extent(int d) const { return shape_[from_start(d)]; }

  /// The indices of dimension `d` that device `id` holds.
  MESHAX_HOST_DEVICE interval held_by(int id, int d) const {
    d = from_start(d);
    return block_interval(shape_[d], cut_.blocks(d), cut_.block_index(id, d));
  }

  /// The first device that holds an element.
  template <std::integral... I>
    requires(sizeof...(I) == Rank)
  MESHAX_HOST_DEVICE int owner(I... index) const {
    int id = 0;
    [[maybe_unused]] int d = 0;
    ((id = cut_.mesh.peer(id, cut_.over[d], block_owner(shape_[d], cut_.blocks(d), index)), ++d), ...);
    return id;
  }

  /// Whether device `id` holds an element, perhaps as a replica.
  template <std::integral... I>
    requires(sizeof...(I) == Rank)
  MESHAX_HOST_DEVICE bool holds(int id, I... index) const {
    return cut_.replica(id, 0) == owner(index...);
  }

  /// Where index `i` of dimension `d` lies in its owner's block.
  MESHAX_HOST_DEVICE index_t local_index(int d, index_t i) const {
    d = from_start(d);
    return i % detail::ceil_div(shape_[d], cut_.blocks(d));
  }

 private:
  friend detail::access;
  array_layout(const detail::sharding& cut, const detail::dims& shape) : cut_(cut), shape_(shape) {}

  MESHAX_HOST_DEVICE static int from_start(int d) { return d < 0 ? d + static_cast<int>(Rank) : d; }

  detail::sharding cut_;
  detail::dims shape_;
};

/// The layout of an array with this spec and these extents.
template <partition_spec Spec, device_mesh Mesh>
array_layout<Spec::rank> layout_of(const Mesh& on, const detail::extent_list<Spec::rank>& extents) {
  static_assert(detail::ragged_dimensions<Spec> == 0,
                "meshax: a ragged array has no layout that arithmetic can give; ask the array's held_by");
  const detail::dims shape = extents.shape;
  detail::byte_size(shape, 1);
  return detail::access::make<array_layout<Spec::rank>>(detail::sharding_on<Spec>(on), shape);
}

/// The layout of an array. It is collective when the array's `extent` is.
template <mesh_array Array>
array_layout<Array::rank> layout_of(const Array& array) {
  std::array<index_t, Array::rank> extents;
  for (int d = 0; d < static_cast<int>(Array::rank); ++d) extents[d] = array.extent(d);
  return layout_of<typename Array::spec_type>(array.mesh(), extents);
}

}  // namespace meshax
