#pragma once

#include <span>
#include <vector>

#include <meshax/collective/pending.hpp>

namespace meshax {
namespace detail {

/// Joins the inputs along dimension `d`, where member i's has the indices `starts[i]` to `starts[i + 1]`.
inline void start_gather(collective_call& call, int d, std::span<const index_t> starts) {
  const int n = call.group.size();
  const dims shape = call.input.shape.with(d, starts[n]);
  call.make_result(shape);
  bool equal = true;
  for (int i = 0; i < n; ++i) equal = equal && starts[i + 1] - starts[i] == starts[1];
  const std::size_t bytes = call.input.bytes();
  if (equal && is_outermost(shape, d) &&
      call.post_native({native_collective::kind::all_gather, call.input.data, call.output.data, bytes}, bytes * (n - 1),
                       bytes * (n - 1))) {
    return;
  }
  const auto part_of = [&](int member) { return slab(shape, d, {starts[member], starts[member + 1]}); };
  for (int i = 0; i < n; ++i) {
    if (i == call.group.me) continue;
    call.send(i, call.input);
    call.receive_part(i, part_of(i));
  }
  call.post();
  call.keep_part(whole(call.input.shape), part_of(call.group.me));
}

inline void start_all_gather(collective_call& call, int dimension, bool is_tiled) {
  const int d = call.checked_dimension(dimension, call.input.shape.rank + (is_tiled ? 0 : 1));
  call.op.arguments = fingerprint(call.op.arguments, d, is_tiled);
  if (!is_tiled) call.input.shape = inserted(call.input.shape, d, 1);
  std::vector<index_t> starts(call.group.size() + 1);
  for (int i = 0; i <= call.group.size(); ++i) starts[i] = i * call.input.shape[d];
  start_gather(call, d, starts);
}

inline void start_all_gather_v(collective_call& call, int dimension) {
  const int d = call.checked_dimension(dimension, call.input.shape.rank);
  const std::vector<index_t> lengths = call.gather_lengths(d);
  std::vector<index_t> starts(lengths.size() + 1);
  for (std::size_t i = 0; i < lengths.size(); ++i) starts[i + 1] = starts[i] + lengths[i];
  start_gather(call, d, starts);
}

}  // namespace detail

/// The blocks of the devices along `Over`, all of one shape, stacked in a new dimension `along`; with `tiled`, joined
/// along an existing one. The result no longer varies along `Over`. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, device_block Block,
          collective_option<along, detail::tiled_option>... Options>
auto all_gather(const device<Mesh>& self, const Block& values, const Options&... options) {
  constexpr bool is_tiled = detail::has_option<detail::tiled_option, Options...>;
  static_assert(is_tiled || Block::rank < max_rank, "meshax: an array has at most 8 dimensions; gather with tiled");
  const auto start = [&](detail::collective_call& call) {
    detail::start_all_gather(call, detail::dimension_in(options...), is_tiled);
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::replicated, typename Block::value_type,
                                Block::rank + (is_tiled ? 0 : 1)>("all_gather (for unequal blocks, use all_gather_v)",
                                                                  self, values, start, options...);
}

/// A tiled all_gather of blocks whose lengths `along` differ, as those of an uneven or ragged array do. It blocks until
/// the devices have swapped lengths.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option<along>... Options>
  requires(Block::rank >= 1)
auto all_gather_v(const device<Mesh>& self, const Block& values, const Options&... options) {
  const auto start = [&](detail::collective_call& call) {
    detail::start_all_gather_v(call, detail::dimension_in(options...));
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::replicated, typename Block::value_type,
                                Block::rank>("all_gather_v", self, values, start, options...);
}

}  // namespace meshax
