#pragma once

#include <meshax/collective/pending.hpp>

namespace meshax {
namespace detail {

MESHAX_INLINE void start_all_to_all(collective_call& call, int split_dimension, int concat_dimension, bool is_tiled);

}  // namespace detail

/// Sends index i of dimension `split` to device i along `Over`, and stacks what arrives as dimension `concat` in place
/// of `split`. With `tiled`, `split` has any extent and is cut into blocks, which are joined along the existing
/// `concat`. All devices' blocks have one shape. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, device_block Block,
          collective_option<detail::tiled_option>... Options>
  requires(Block::rank >= 1)
auto all_to_all(const device<Mesh>& self, const Block& values, int split, int concat, const Options&... options) {
  const auto start = [&](detail::collective_call& call) {
    detail::start_all_to_all(call, split, concat, detail::has_option<detail::tiled_option, Options...>);
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, typename Block::value_type,
                                Block::rank>("all_to_all", self, values, start, options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/all_to_all.ipp>
#endif
