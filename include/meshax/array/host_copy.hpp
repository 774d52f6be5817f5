#pragma once

// Copies between a block and host memory of any strides. They block.

#include <memory>

#include <meshax/array/block.hpp>

namespace meshax::detail {

template <any_mdspan View>
auto strided_of(const View& values) {
  auto* data = as_bytes(values.data_handle());
  return strided<std::remove_pointer_t<decltype(data)>>{data, byte_strides_of(values)};
}

template <class Host>
constexpr bool check_host_memory() {
  constexpr bool on_host = space_of<Host>() != memory_space::device;
  static_assert(on_host, "meshax: this argument must be host memory; use borrow for memory that is already on a GPU");
  return on_host;
}

/// Fills the whole block.
MESHAX_INLINE void copy_from_host(device_context& device, const block_state& to, const strided<const std::byte>& host);

/// `part` of a block as a dense block: a view if it is contiguous, else a copy.
MESHAX_INLINE block_state packed(const block_state& from, const box& part);

MESHAX_INLINE void copy_to_host(device_context& device, const strided<std::byte>& host, const block_state& from,
                                const box& part);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/host_copy.ipp>
#endif
