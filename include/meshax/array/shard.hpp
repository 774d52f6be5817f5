#pragma once

// How arrays come onto a mesh.

#include <algorithm>  // brings the range concepts too, and <ranges> is slow to parse
#include <concepts>
#include <iterator>
#include <vector>

#include <meshax/array/make_block.hpp>
#include <meshax/array/replica_check.hpp>
#include <meshax/array/replica_claims.hpp>
#include <meshax/array/sharded_array.hpp>
#include <meshax/array/spec_tree.hpp>

namespace meshax {
namespace detail {

/// The lengths of each ragged dimension's blocks: `{{3, 0, 5}}` for one such dimension on three devices.
using ragged_lengths = std::vector<std::vector<index_t>>;

MESHAX_INLINE array_state allocate_array(const mesh_state& on, const placement& where, std::size_t element_bytes);
MESHAX_INLINE void clear_array(const array_state& state);
MESHAX_INLINE void write_array(const array_state& state, const strided<const std::byte>& host, const dims& shape);

template <class Spec, class... Lengths>
ragged_lengths collect_lengths(const Lengths&... lengths) {
  static_assert(sizeof...(Lengths) == 0 || sizeof...(Lengths) == ragged_dimensions<Spec>,
                "meshax: give one list of block lengths for each ragged dimension of the spec");
  return {std::vector<index_t>(std::begin(lengths), std::end(lengths))...};
}

/// For a caller that writes every element.
template <class T, class Spec, class Mesh, class... Lengths>
auto unwritten_array(const Mesh& on, const dims& shape, const Lengths&... lengths) {
  const placement where(sharding_on<Spec>(on), shape, collect_lengths<Spec>(lengths...));
  return access::make<sharded_array<T, Spec, Mesh>>(allocate_array(access::state(on), where, sizeof(T)));
}

}  // namespace detail

/// The lengths of a ragged dimension's blocks, such as a `std::vector<index_t>`.
template <class L>
concept block_lengths = !any_block<L> && std::ranges::input_range<L> && std::integral<std::ranges::range_value_t<L>>;

/// An uninitialised array. Ragged dimensions take their block lengths from `lengths`, or are cut like the others.
template <element T, partition_spec Spec, device_mesh Mesh, block_lengths... Lengths>
auto empty(const Mesh& on, const detail::extent_list<Spec::rank>& extents, const Lengths&... lengths) {
  if constexpr (detail::check_spec<Spec, Spec::rank, Mesh>()) {
    auto array = detail::unwritten_array<T, Spec>(on, extents.shape, lengths...);
    // Replicas start out equal, so that a body may write only some of the elements.
    const detail::array_state& state = detail::access::state(array);
    if (state.cut.mesh.size(state.cut.replicated) > 1) detail::clear_array(state);
    return array;
  }
}

/// The same, with every byte zero.
template <element T, partition_spec Spec, device_mesh Mesh, block_lengths... Lengths>
auto zeros(const Mesh& on, const detail::extent_list<Spec::rank>& extents, const Lengths&... lengths) {
  if constexpr (detail::check_spec<Spec, Spec::rank, Mesh>()) {
    auto array = detail::unwritten_array<T, Spec>(on, extents.shape, lengths...);
    detail::clear_array(detail::access::state(array));
    return array;
  }
}

/// Copies a whole array from host memory, of any strides, into an existing array of its shape. Blocks.
template <viewable Host, mesh_array Array>
void shard(const Host& host, detail::into_argument<Array> to) {
  using view_type = detail::view_of<const Host>;
  static_assert(std::is_same_v<typename view_type::value_type, typename Array::element_type> && !std::is_const_v<Array>,
                "meshax: the array given to into() must be writable, with the host data's element type");
  if constexpr (detail::check_host_memory<Host>() &&
                detail::check_spec<typename Array::spec_type, view_type::rank(), typename Array::mesh_type>()) {
    const view_type values = detail::as_view(host);
    detail::write_array(detail::access::state(to.target),
                        {detail::as_bytes(values.data_handle()), detail::byte_strides_of(values)},
                        detail::shape_of(values));
    detail::claim_host_data(
        detail::access::state(to.target),
        detail::digest_for<typename Array::value_type, typename Array::spec_type, typename Array::mesh_type>());
  }
}

/// The same into a new array, with `lengths` as for `empty`.
template <partition_spec Spec, device_mesh Mesh, viewable Host, block_lengths... Lengths>
  requires(!memory_tree<Host>)
auto shard(const Mesh& on, const Host& host, const Lengths&... lengths) {
  using view_type = detail::view_of<const Host>;
  if constexpr (detail::check_spec<Spec, view_type::rank(), Mesh>()) {
    const detail::dims shape = detail::shape_of(detail::as_view(host));
    auto array = detail::unwritten_array<typename view_type::value_type, Spec>(on, shape, lengths...);
    shard(host, into(array));
    return array;
  }
}

/// The same for each array of a tree. Its other leaves are copied.
template <spec_tree Specs, device_mesh Mesh, memory_tree Tree>
auto shard(const Mesh& on, const Tree& tree) {
  if constexpr (detail::check_spec_tree<detail::memory_leaves, std::remove_cvref_t<Specs>, Tree>()) {
    const auto place = [&]<class Spec>(Spec /*spec*/, const auto& host) { return meshax::shard<Spec>(on, host); };
    return detail::map_with_specs<detail::memory_leaves, std::remove_cvref_t<Specs>>({"shard"}, place, tree);
  }
}

template <memory_tree Tree, array_tree Arrays>
void shard(const Tree& tree, detail::into_argument<Arrays> to) {
  const auto write = [](auto& array, const auto& host) { meshax::shard(host, into(array)); };
  detail::for_each_leaf<detail::sharded_leaves>("shard", write, to.target, tree);
}

/// An array over the caller's own memory, without a copy. `buffers` has one dense mdspan or container for each local
/// device, on that device. The memory must outlive the array and the work on it.
template <partition_spec Spec, device_mesh Mesh, std::ranges::random_access_range Buffers>
  requires viewable<std::ranges::range_reference_t<Buffers>>
auto borrow(const Mesh& on, Buffers&& buffers) {
  using memory = std::remove_reference_t<std::ranges::range_reference_t<Buffers>>;
  using view_type = detail::view_of<memory>;
  static_assert(std::is_lvalue_reference_v<Buffers> || detail::outlives_call<memory>,
                "meshax: temporary containers cannot be borrowed; name them first");
  if constexpr (detail::check_memory<typename Mesh::platform_type, memory>() &&
                detail::check_spec<Spec, view_type::rank(), Mesh>()) {
    detail::require(std::ranges::ssize(buffers) == on.local_size(), "borrow: ", std::ranges::size(buffers),
                    " buffers for ", on.local_size(), " local devices");
    detail::array_state state(detail::access::state(on), detail::sharding_on<Spec>(on));
    detail::for_each_device(on, [&](int i, device<Mesh>& self) {
      const auto first = std::ranges::begin(buffers);
      auto&& mine = first[i];
      state.locals[i] = detail::borrow_view(detail::context_of(self), detail::as_view(mine));
      detail::check_replicas(detail::access::state(self), state.locals[i], state.cut.replicated, "the borrowed array");
    });
    state.place_if_local("borrow");
    return detail::access::make<sharded_array<typename view_type::element_type, Spec, Mesh>>(std::move(state));
  }
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/shard.ipp>
#endif
