#pragma once

#include <meshax/collective/all_to_all.hpp>

namespace meshax::detail {

void start_all_to_all(collective_call& call, int split_dimension, int concat_dimension, bool is_tiled) {
  const dims shape = call.input.shape;
  const int n = call.group.size();
  const int me = call.group.me;
  const int split = call.checked_dimension(split_dimension, shape.rank);
  const int concat = call.checked_dimension(concat_dimension, shape.rank);
  call.require_one_each(split, is_tiled);
  call.op.arguments = fingerprint(call.op.arguments, split, concat, is_tiled);

  const auto part_for = [&](int member) { return slab(shape, split, block_interval(shape[split], n, member)); };
  const dims piece = is_tiled ? part_for(me).shape : inserted(removed(shape, split), concat, 1);
  call.make_result(piece.with(concat, piece[concat] * n));
  const auto part_from = [&](int member) {
    return slab(call.output.shape, concat, {member * piece[concat], (member + 1) * piece[concat]});
  };
  for (int i = 0; i < n; ++i) {
    if (i == me) continue;
    call.send_part(i, part_for(i));
    call.receive_part(i, part_from(i));
  }
  call.post();
  call.keep_part(part_for(me), part_from(me));
}

}  // namespace meshax::detail
