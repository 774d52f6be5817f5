#pragma once

#include <algorithm>
#include <vector>

#include <meshax/collective/all_to_all.hpp>

namespace meshax::detail {

/// Whether the members' bodies have all run alike so far. A CPU's element function could pass a length out unnoticed.
inline bool must_be_alike(note_bits over) {
  const body_notes& notes = this_body();
  return notes.watch != nullptr && notes.watch->is_between_gpu_processes() && (notes.learnt & over) == 0;
}

/// Every member's extent of dimension `concat`.
inline std::vector<index_t> concat_lengths(collective_call& call, int concat, bool is_tiled,
                                           const concat_extent* stated, note_bits over) {
  const dims& shape = call.input.shape;
  const int n = call.group.size();
  std::vector<index_t> lengths(n, shape[concat]);
  if (stated != nullptr) {
    require(stated->extent >= 0, "all_to_all: concat_extent is ", stated->extent);
    for (int i = 0; i < n; ++i) lengths[i] = block_interval(stated->extent, n, i).size();
    require(lengths[call.group.me] == shape[concat], "all_to_all: concat_extent{", stated->extent, "} gives index ",
            call.group.me, " of ", n, " devices a length of ", lengths[call.group.me], " in dimension ", concat,
            ", but its block has the shape ", shape);
    call.op.shape = shape.with(concat, stated->extent);
  } else if (is_tiled && n > 1) {
    if (call.device.backend()->is_captured()) {
      call.op.name = "all_to_all (in a graph, uneven blocks need concat_extent)";
    } else if (!must_be_alike(over)) {
      lengths = call.gather_lengths(concat);
    }
  }
  // The results may differ along all the call's axes, whichever the blocks did.
  if (std::ranges::count(lengths, lengths[0]) != n) this_body().learnt |= over;
  return lengths;
}

void start_all_to_all(collective_call& call, int split_dimension, int concat_dimension, bool is_tiled,
                      const concat_extent* stated, note_bits over) {
  const dims shape = call.input.shape;
  const int n = call.group.size();
  const int me = call.group.me;
  const int split = call.checked_dimension(split_dimension, shape.rank);
  const int concat = call.checked_dimension(concat_dimension, shape.rank);
  call.require_one_each(split, is_tiled);
  call.op.arguments = fingerprint(call.op.arguments, split, concat, is_tiled, stated != nullptr);

  const auto part_for = [&](int member) { return slab(shape, split, block_interval(shape[split], n, member)); };
  const std::vector<index_t> lengths = concat_lengths(call, concat, is_tiled, stated, over);
  std::vector<index_t> starts(n + 1);
  for (int i = 0; i < n; ++i) {
    const index_t length = split == concat ? block_interval(lengths[i], n, me).size() : lengths[i];
    starts[i + 1] = starts[i] + (is_tiled ? length : 1);
  }
  call.make_result(is_tiled ? part_for(me).shape.with(concat, starts[n]) : inserted(removed(shape, split), concat, n));
  const auto part_from = [&](int member) {
    return slab(call.output.shape, concat, {starts[member], starts[member + 1]});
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
