#pragma once

#include <span>
#include <vector>

#include <meshax/collective/pending.hpp>

namespace meshax {
namespace detail {

/// Joins the inputs along dimension `d`, where member i's has the indices `starts[i]` to `starts[i + 1]`.
MESHAX_INLINE void start_gather(collective_call& call, int d, std::span<const index_t> starts);

MESHAX_INLINE void start_all_gather(collective_call& call, int dimension, bool is_tiled);

/// The same for a few bytes or for two devices, along the first dimension. Says whether it has done so.
MESHAX_INLINE bool gather_briefly(brief_call& call, int dimension, bool is_tiled);

MESHAX_INLINE void start_all_gather_v(collective_call& call, int dimension);

}  // namespace detail

/// The blocks of the devices along `Over`, all of one shape, stacked in a new dimension `along`; with `tiled`, joined
/// along an existing one. The result no longer varies along `Over`. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, any_block Block,
          collective_option<along, detail::tiled_option>... Options>
auto all_gather(const device<Mesh>& self, const Block& values, const Options&... options) {
  constexpr bool is_tiled = detail::has_option<detail::tiled_option, Options...>;
  static_assert(is_tiled || Block::rank < max_rank, "meshax: an array has at most 8 dimensions; gather with tiled");
  const auto start = [&](detail::collective_call& call) {
    detail::start_all_gather(call, detail::dimension_in(options...), is_tiled);
  };
  const auto attempt = [&](detail::brief_call& call) {
    return detail::gather_briefly(call, detail::dimension_in(options...), is_tiled);
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::replicated, typename Block::value_type,
                                Block::rank + (is_tiled ? 0 : 1)>("all_gather (for unequal blocks, use all_gather_v)",
                                                                  self, values, detail::or_briefly(start, attempt),
                                                                  options...);
}

/// A tiled all_gather of blocks whose lengths `along` differ, as those of an uneven or ragged array do. It blocks until
/// the devices have swapped lengths.
template <axis_selection... Over, device_mesh Mesh, any_block Block, collective_option<along>... Options>
  requires(Block::rank >= 1)
auto all_gather_v(const device<Mesh>& self, const Block& values, const Options&... options) {
  const auto start = [&](detail::collective_call& call) {
    detail::start_all_gather_v(call, detail::dimension_in(options...));
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::replicated, typename Block::value_type,
                                Block::rank>("all_gather_v", self, values, start, options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/all_gather.ipp>
#endif
