#pragma once

#include <meshax/collective/all_gather.hpp>

namespace meshax::detail {

void start_gather(collective_call& call, int d, std::span<const index_t> starts) {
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

void start_all_gather(collective_call& call, int dimension, bool is_tiled) {
  const int d = call.checked_dimension(dimension, call.input.shape.rank + (is_tiled ? 0 : 1));
  call.op.arguments = fingerprint(call.op.arguments, d, is_tiled);
  if (!is_tiled) call.input.shape = inserted(call.input.shape, d, 1);
  std::vector<index_t> starts(call.group.size() + 1);
  for (int i = 0; i <= call.group.size(); ++i) starts[i] = i * call.input.shape[d];
  start_gather(call, d, starts);
}

void start_all_gather_v(collective_call& call, int dimension) {
  const int d = call.checked_dimension(dimension, call.input.shape.rank);
  const std::vector<index_t> lengths = call.gather_lengths(d);
  std::vector<index_t> starts(lengths.size() + 1);
  for (std::size_t i = 0; i < lengths.size(); ++i) starts[i + 1] = starts[i] + lengths[i];
  start_gather(call, d, starts);
}

}  // namespace meshax::detail
