#pragma once

#include <meshax/collective/psum_scatter.hpp>

namespace meshax::detail {

void start_psum_scatter(collective_call& call, const reduction& how, std::size_t total_bytes, int dimension,
                        bool is_tiled) {
  const dims shape = call.input.shape;
  const int n = call.group.size();
  const int d = call.checked_dimension(dimension, shape.rank);
  call.require_one_each(d, is_tiled);
  call.op.arguments = fingerprint(call.op.arguments, d, is_tiled);
  const auto part_of = [&](int member) { return slab(shape, d, block_interval(shape[d], n, member)); };
  call.make_result(is_tiled ? part_of(call.group.me).shape : removed(shape, d), total_bytes);

  const std::size_t bytes = call.output.bytes();
  if (shape[d] % n == 0 && is_outermost(shape, d) &&
      call.post_native(how.call(native_collective::kind::reduce_scatter, call.input.data, call.output.data, bytes),
                       bytes * (n - 1), bytes * (n - 1))) {
    return;
  }
  reduce_blocks(call, how, d, call.output);
}

}  // namespace meshax::detail
