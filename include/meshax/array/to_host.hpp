#pragma once

// How arrays leave a mesh. These calls block. Across processes they are collective, and every process gets the result.

#include <vector>

#include <meshax/array/host_array.hpp>
#include <meshax/array/host_copy.hpp>
#include <meshax/array/sharded_array.hpp>

namespace meshax {
namespace detail {

/// Fetches the blocks that this process lacks, from the replicas that share its replica id. They pass through
/// the device's memory in batches of about `batch_bytes`, or of one block if that is more.
[[gnu::cold]] MESHAX_INLINE void read_remote_blocks(device_context& device, const array_state& state, const box& region,
                                                    const strided<std::byte>& host, std::size_t batch_bytes = 64 << 20);

/// Only devices that hold some of `region` are touched, and only one replica of each part.
MESHAX_INLINE void read_region(const array_state& state, const box& region, const strided<std::byte>& host);

}  // namespace detail

/// Copies the whole array into the caller's host memory, of the array's shape and any strides.
template <mesh_array Array, viewable Host>
void to_host(const Array& array, detail::into_argument<Host> to) {
  using view_type = detail::view_of<Host>;
  static_assert(
      std::is_same_v<typename view_type::element_type, typename Array::value_type> && view_type::rank() == Array::rank,
      "meshax: the memory given to into() must be writable, with the array's element type and rank");
  if constexpr (detail::check_host_memory<Host>()) {
    const detail::array_state& state = detail::access::state(array);
    const view_type host = detail::as_view(to.target);
    const detail::dims& shape = state.placed().shape();
    detail::require(detail::shape_of(host) == shape, "to_host: an array of shape ", shape,
                    " does not fit host memory of shape ", detail::shape_of(host));
    detail::read_region(state, detail::whole(shape), detail::strided_of(host));
  }
}

template <mesh_array Array>
host_array<typename Array::value_type, Array::rank> to_host(const Array& array) {
  host_array<typename Array::value_type, Array::rank> result(
      detail::uninitialised{detail::access::state(array).placed().shape()});
  to_host(array, into(result));
  return result;
}

template <array_tree Tree, memory_tree Host>
void to_host(const Tree& tree, detail::into_argument<Host> to) {
  const auto read = [](const auto& array, auto& host) { meshax::to_host(array, into(host)); };
  detail::for_each_leaf<detail::sharded_leaves>("to_host", read, tree, to.target);
}

/// Some rows of the first dimension, read from their owners alone.
template <mesh_array Array>
  requires(Array::rank >= 1)
host_array<typename Array::value_type, Array::rank> to_host(const Array& array, interval rows) {
  const detail::array_state& state = detail::access::state(array);
  detail::box region = detail::whole(state.placed().shape());
  detail::require(0 <= rows.start && rows.start <= rows.stop && rows.stop <= region.shape[0], "to_host: rows ",
                  rows.start, " to ", rows.stop, " are outside an array of shape ", region.shape);
  region.start[0] = rows.start;
  region.shape[0] = rows.size();
  host_array<typename Array::value_type, Array::rank> result(detail::uninitialised{region.shape});
  detail::read_region(state, region, detail::strided_of(result.view()));
  return result;
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/to_host.ipp>
#endif
