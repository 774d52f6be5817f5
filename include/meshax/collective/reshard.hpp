#pragma once

#include <meshax/array/shard.hpp>
#include <meshax/collective/collective_call.hpp>

namespace meshax {
namespace detail {

/// A device takes each part that it lacks from the holder with its own replica id, which shares the sending evenly.
MESHAX_INLINE void move_array(const array_state& from, const array_state& to, std::string_view type);

/// A ragged dimension keeps its lengths if it stays on the same axes, and is cut evenly otherwise.
MESHAX_INLINE ragged_lengths inherited_lengths(const placement& source, const sharding& cut);

MESHAX_INLINE array_state resharded(const array_state& from, const mesh_state& on, const sharding& cut,
                                    const ragged_lengths& lengths, std::size_t element_bytes, std::string_view type);

}  // namespace detail

/// A copy of the array that lies as `Spec` says, on another mesh of the same devices. Each device receives only the
/// bytes that it lacks. Ragged dimensions take their block lengths from `lengths`. Collective, in stream order.
template <partition_spec Spec, device_mesh Mesh, mesh_array Array, block_lengths... Lengths>
auto reshard(const Mesh& on, const Array& array, const Lengths&... lengths) {
  using T = typename Array::value_type;
  if constexpr (detail::check_spec<Spec, Array::rank, Mesh>()) {
    return detail::access::make<sharded_array<T, Spec, Mesh>>(
        detail::resharded(detail::access::state(array), detail::access::state(on), detail::sharding_on<Spec>(on),
                          detail::collect_lengths<Spec>(lengths...), sizeof(T), detail::type_name<T>()));
  }
}

/// The same on the array's own mesh.
template <partition_spec Spec, mesh_array Array, block_lengths... Lengths>
auto reshard(const Array& array, const Lengths&... lengths) {
  return reshard<Spec>(array.mesh(), array, lengths...);
}

/// The same into an existing array of that shape.
template <mesh_array Array, mesh_array Target>
void reshard(const Array& array, detail::into_argument<Target> to) {
  static_assert(std::is_same_v<typename Array::value_type, typename Target::element_type> &&
                    Array::rank == Target::rank && !std::is_const_v<Target>,
                "meshax: the array given to into() must be writable, with the source's element type and rank");
  detail::move_array(detail::access::state(array), detail::access::state(to.target),
                     detail::type_name<typename Array::value_type>());
}

/// These three do the same for each array of a tree.
template <spec_tree Specs, device_mesh Mesh, array_tree Tree>
auto reshard(const Mesh& on, const Tree& tree) {
  if constexpr (detail::check_spec_tree<detail::sharded_leaves, std::remove_cvref_t<Specs>, Tree>()) {
    const auto move = [&]<class Spec>(Spec /*spec*/, const auto& array) { return meshax::reshard<Spec>(on, array); };
    return detail::map_with_specs<detail::sharded_leaves, std::remove_cvref_t<Specs>>({"reshard"}, move, tree);
  }
}

template <spec_tree Specs, array_tree Tree>
auto reshard(const Tree& tree) {
  if constexpr (detail::check_spec_tree<detail::sharded_leaves, std::remove_cvref_t<Specs>, Tree>()) {
    const auto move = []<class Spec>(Spec /*spec*/, const auto& array) { return meshax::reshard<Spec>(array); };
    return detail::map_with_specs<detail::sharded_leaves, std::remove_cvref_t<Specs>>({"reshard"}, move, tree);
  }
}

template <array_tree Tree, array_tree Target>
void reshard(const Tree& tree, detail::into_argument<Target> to) {
  const auto move = [](const auto& array, auto& target) { meshax::reshard(array, into(target)); };
  detail::for_each_leaf<detail::sharded_leaves>("reshard", move, tree, to.target);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/reshard.ipp>
#endif
