#pragma once

#include <meshax/collective/pending.hpp>
#include <meshax/collective/reduce_parts.hpp>

namespace meshax {
namespace detail {

inline void start_psum_scatter(collective_call& call, const reduction& how, int dimension, bool is_tiled) {
  const dims shape = call.input.shape;
  const int n = call.group.size();
  const int d = call.checked_dimension(dimension, shape.rank);
  call.require_one_each(d, is_tiled);
  call.op.arguments = fingerprint(call.op.arguments, d, is_tiled);
  const auto part_of = [&](int member) { return slab(shape, d, block_interval(shape[d], n, member)); };
  call.make_result(is_tiled ? part_of(call.group.me).shape : removed(shape, d));

  const std::size_t bytes = call.output.bytes();
  if (shape[d] % n == 0 && is_outermost(shape, d) &&
      call.post_native(how.call(native_collective::kind::reduce_scatter, call.input.data, call.output.data, bytes),
                       bytes * (n - 1), bytes * (n - 1))) {
    return;
  }
  reduce_parts(call, how, part_of, call.output);
}

}  // namespace detail

/// psum, of which device i along `Over` keeps only index i of the dimension `along`; that dimension has one index for
/// each device, and is removed. With `tiled` it has any extent, and device i keeps block i of it. Collective, in stream
/// order.
template <axis_selection... Over, device_mesh Mesh, device_block Block,
          collective_option<along, detail::tiled_option>... Options>
  requires(Block::rank >= 1)
auto psum_scatter(const device<Mesh>& self, const Block& values, const Options&... options) {
  constexpr bool is_tiled = detail::has_option<detail::tiled_option, Options...>;
  const auto start = [&](detail::collective_call& call) {
    detail::start_psum_scatter(call, detail::built_in_reduction<detail::sum_op, Block>(detail::backend_of(self)),
                               detail::dimension_in(options...), is_tiled);
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, typename Block::value_type,
                                Block::rank - (is_tiled ? 0 : 1)>("psum_scatter", self, values, start, options...);
}

}  // namespace meshax
