#pragma once

#include <algorithm>

#include <meshax/collective/all_gather.hpp>
#include <meshax/collective/rounds.hpp>

namespace meshax::detail {

inline std::uint64_t gather_arguments(int d, bool is_tiled) { return 2 * d + (is_tiled ? 1 : 0); }

/// The blocks travel dense, one after the other.
inline void gather_in_rounds(collective_call& call, int d, std::span<const index_t> starts) {
  const block_state& out = call.output;
  const auto slice = static_cast<index_t>(byte_size(out.shape.with(d, 1), out.element_bytes));
  std::vector<index_t> offsets(starts.begin(), starts.end());
  for (index_t& offset : offsets) offset *= slice;
  const bool in_order = is_outermost(out.shape, d);
  std::byte* all = in_order ? out.data : call.scratch_bytes(out.bytes());
  add_record_rounds(call, {call.input.data, call.input.bytes()}, {all, out.bytes()}, std::move(offsets));
  if (in_order) return;
  call.then([&out, d, all, slice, cuts = std::vector(starts.begin(), starts.end())] {
    for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
      const box part = slab(out.shape, d, {cuts[i], cuts[i + 1]});
      out.backend->copy(plan_copy(out.at(part), {all + cuts[i] * slice, dense_strides(part.shape, out.element_bytes)},
                                  part.shape, out.element_bytes));
    }
  });
}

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
  if (!call.sends_directly(call.output.bytes() / n)) return gather_in_rounds(call, d, starts);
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
  call.op.arguments += gather_arguments(d, is_tiled);
  if (!is_tiled) call.input.shape = inserted(call.input.shape, d, 1);
  std::vector<index_t> starts(call.group.size() + 1);
  for (int i = 0; i <= call.group.size(); ++i) starts[i] = i * call.input.shape[d];
  start_gather(call, d, starts);
}

bool gather_briefly(brief_call& call, int dimension, bool is_tiled) {
  const int n = call.group.size();
  const dims& shape = call.input.shape;
  const std::size_t bytes = call.bytes;
  const bool few = bytes * n <= brief_call::most_bytes;
  if ((!few && n != 2) || dimension != 0 || (is_tiled && shape.rank == 0) || call.writes_its_input(n * bytes))
    return false;
  std::byte* out = call.begin(is_tiled ? shape.with(0, n * shape[0]) : inserted(shape, 0, n), call.input.element_bytes,
                              gather_arguments(dimension, is_tiled));
  if (n != 2 || (few && call.between_threads)) {
    call.device.exchange_on_host(call.op, call.group, {call.input.data, bytes}, {out, bytes * n});
    call.device.count_exchange(bytes * (n - 1), bytes * (n - 1));
    return true;
  }
  const int me = call.group.me;
  const int peer = call.group.members[1 - me];
  swap_with_peer(call.device, call.op, call.group, send_to(peer, call.input.data, bytes),
                 receive_from(peer, out + (1 - me) * bytes, bytes), [&] {
                   std::copy_n(call.input.data, bytes, out + me * bytes);
                   call.prepare_result();
                 });
  return true;
}

void start_all_gather_v(collective_call& call, int dimension) {
  const int d = call.checked_dimension(dimension, call.input.shape.rank);
  const std::vector<index_t> lengths = call.gather_lengths(d);
  std::vector<index_t> starts(lengths.size() + 1);
  for (std::size_t i = 0; i < lengths.size(); ++i) starts[i + 1] = starts[i] + lengths[i];
  start_gather(call, d, starts);
}

}  // namespace meshax::detail
