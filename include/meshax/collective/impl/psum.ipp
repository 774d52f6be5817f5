#pragma once

#include <meshax/collective/psum.hpp>

namespace meshax::detail {

void start_all_reduce(collective_call& call, const reduction& how) {
  const int n = call.group.size();
  const std::size_t bytes = call.input.bytes();
  const std::uint64_t moved = 2 * bytes * (n - 1) / n;
  if (call.post_native(how.call(native_collective::kind::all_reduce, call.input.data, call.output.data, bytes), moved,
                       moved)) {
    const fold_request sums{call.output.data, call.output.data, nullptr, 0, 1, static_cast<index_t>(bytes), n};
    if (how.averages) call.then([divide = how.fold, sums] { divide(sums); });
    return;
  }

  const dims flat = call.input.shape = call.output.shape = make_dims(call.input.shape.product());
  // Sending everything to everyone takes one round instead of two, and between two devices no more bytes.
  constexpr std::size_t small = 128 << 10;
  if (n <= 2 || bytes * n <= small)
    return reduce_parts(call, how, [&](int /*member*/) { return whole(flat); }, call.output);

  const auto part_of = [flat, n](int member) { return slab(flat, 0, block_interval(flat[0], n, member)); };
  const block_state reduced = packed(call.output, part_of(call.group.me));
  reduce_parts(call, how, part_of, reduced);
  call.then([&call, part_of, reduced] {
    for (int i = 0; i < call.group.size(); ++i) {
      if (i == call.group.me) continue;
      call.send(i, reduced);
      call.receive_part(i, part_of(i));
    }
    call.post();
  });
}

bool reduce_at_once(collective_call& call, const reduction& how) {
  constexpr std::size_t room = 4096;
  const int n = call.group.size();
  const std::size_t bytes = call.input.bytes();
  if (bytes * n > room || call.device.tracing() != nullptr) return false;
  alignas(allocation_alignment) std::byte all[room];
  call.device.link().exchange_on_host(call.op, call.group, {call.input.data, bytes}, {all, bytes * n});
  call.device.count_exchange(bytes * (n - 1), bytes * (n - 1));
  how.fold({call.output.data, nullptr, all, n, n, static_cast<index_t>(bytes)});
  return true;
}

}  // namespace meshax::detail
