#pragma once

#include <meshax/collective/pending.hpp>

namespace meshax {
namespace detail {

MESHAX_INLINE void start_broadcast(collective_call& call, int source);

}  // namespace detail

/// The block of the device at index `source` along `Over`. The other devices' blocks give only the shape. The result no
/// longer varies along `Over`. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, any_block Block, collective_option... Options>
auto pbroadcast(const device<Mesh>& self, const Block& values, int source, const Options&... options) {
  const auto start = [&](detail::collective_call& call) { detail::start_broadcast(call, source); };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::replicated, typename Block::value_type,
                                Block::rank>("pbroadcast", self, values, start, options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/pbroadcast.ipp>
#endif
