#pragma once

#include <meshax/collective/pending.hpp>

namespace meshax {

/// The extent that the blocks of a tiled all_to_all have together along `concat`, where they are cut as a spec cuts an
/// array. It spares the devices from swapping lengths.
struct concat_extent {
  index_t extent = 0;
};

namespace detail {

MESHAX_INLINE void start_all_to_all(collective_call& call, int split_dimension, int concat_dimension, bool is_tiled,
                                    const concat_extent* stated, note_bits over);

}  // namespace detail

/// Sends index i of dimension `split` to device i along `Over`, and stacks what arrives as dimension `concat` in place
/// of `split`. With `tiled`, `split` has any extent and is cut into blocks, which are joined along the existing
/// `concat`; the devices' blocks may differ in that extent, so the call may block until they have swapped lengths,
/// unless it has `concat_extent` or is being captured. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, any_block Block,
          collective_option<detail::tiled_option, concat_extent>... Options>
  requires(Block::rank >= 1)
auto all_to_all(const device<Mesh>& self, const Block& values, int split, int concat, const Options&... options) {
  constexpr bool is_tiled = detail::has_option<detail::tiled_option, Options...>;
  static_assert(is_tiled || !detail::has_option<concat_extent, Options...>,
                "meshax: concat_extent is for an all_to_all that joins an existing dimension; add tiled");
  const auto start = [&](detail::collective_call& call) {
    detail::start_all_to_all(call, split, concat, is_tiled, detail::find_option<concat_extent>(options...),
                             detail::axis_bits(detail::axis_list_of<Over...>{}));
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, typename Block::value_type,
                                Block::rank>("all_to_all", self, values, start, options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/all_to_all.ipp>
#endif
