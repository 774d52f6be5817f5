#pragma once

#include <meshax/collective/pending.hpp>
#include <meshax/collective/reduce_parts.hpp>

namespace meshax {
namespace detail {

MESHAX_INLINE void start_psum_scatter(collective_call& call, const reduction& how, std::size_t total_bytes,
                                      int dimension, bool is_tiled);

}  // namespace detail

/// psum, of which device i along `Over` keeps only index i of the dimension `along`; that dimension has one index for
/// each device, and is removed. With `tiled` it has any extent, and device i keeps block i of it. Collective, in stream
/// order.
template <axis_selection... Over, device_mesh Mesh, any_block Block,
          collective_option<along, detail::tiled_option>... Options>
  requires(Block::rank >= 1)
auto psum_scatter(const device<Mesh>& self, const Block& values, const Options&... options) {
  constexpr bool is_tiled = detail::has_option<detail::tiled_option, Options...>;
  using total = detail::total_of<typename Block::value_type>;
  const auto start = [&](detail::collective_call& call) {
    detail::start_psum_scatter(call, detail::built_in_reduction<detail::sum_op, Block>(detail::access::state(self)),
                               sizeof(total), detail::dimension_in(options...), is_tiled);
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, total,
                                Block::rank - (is_tiled ? 0 : 1)>("psum_scatter", self, values, start, options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/psum_scatter.ipp>
#endif
