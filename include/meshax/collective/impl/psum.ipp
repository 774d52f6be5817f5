#pragma once

#include <meshax/collective/psum.hpp>
#include <meshax/collective/rounds.hpp>

namespace meshax::detail {

/// Whether the members are many threads of one process.
inline bool is_crowd(const collective_call& call) {
  return call.group.size() > most_near_peers && call.device.backend()->on_host() &&
         call.device.link().is_near(call.group);
}

/// A process folds a copy of its peer's bytes. Once that outgrows the cache, two do better to fold a half each.
inline constexpr std::size_t most_folded_twice = 512 << 10;

void start_all_reduce(collective_call& call, const reduction& how) {
  const int n = call.group.size();
  const std::size_t bytes = call.input.bytes();
  if (how.has_state) call.leave_unsealed();
  const std::uint64_t moved = 2 * bytes * (n - 1) / n;
  if (call.post_native(how.call(native_collective::kind::all_reduce, call.input.data, call.output.data, bytes), moved,
                       moved)) {
    const fold_request sums{call.output.data, call.output.data, nullptr, 0, 1, static_cast<index_t>(bytes), n};
    if (how.averages) call.then([divide = how.fold, sums] { divide(sums); });
    return;
  }

  const dims flat = call.input.shape = call.output.shape = make_dims(call.input.shape.product());
  // Folding everything takes one phase instead of two, and between two devices no more bytes.
  const bool small = bytes * n <= (128 << 10);
  // Threads may outnumber the cores, so what counts among many is the work of all.
  if (is_crowd(call) && (small || bytes <= 4096)) return reduce_on_first(call, how);
  const bool copies = call.device.backend()->on_host() && !call.device.link().is_near(call.group);
  if (n == 1 || small || (n == 2 && (!copies || bytes <= most_folded_twice))) return reduce_whole(call, how);

  const auto part_of = [flat, n](int member) { return slab(flat, 0, block_interval(flat[0], n, member)); };
  const block_state reduced = packed(call.output, part_of(call.group.me));
  reduce_blocks(call, how, 0, reduced);
  if (!call.sends_directly(call.output.bytes() / n)) {
    std::vector<index_t> starts(n + 1, static_cast<index_t>(call.output.bytes()));
    for (int i = 0; i < n; ++i) starts[i] = part_of(i).start[0] * static_cast<index_t>(call.output.element_bytes);
    return add_record_rounds(call, {reduced.data, reduced.bytes()}, {call.output.data, call.output.bytes()},
                             std::move(starts));
  }
  call.then_post([&call, part_of, reduced] {
    for (int i = 0; i < call.group.size(); ++i) {
      if (i == call.group.me) continue;
      call.send(i, reduced);
      call.receive_part(i, part_of(i));
    }
    call.post();
  });
}

bool reduce_briefly(brief_call& call, const reduction& how, std::size_t element_bytes) {
  const int n = call.group.size();
  const std::size_t bytes = call.bytes;
  const bool few = bytes * n <= brief_call::most_bytes && (!call.between_threads || n <= most_near_peers);
  // Threads swap records faster than they post.
  const bool in_a_pair = n == 2 && how.built_in && !(few && call.between_threads) &&
                         !call.writes_its_input(call.input.shape.product() * element_bytes) &&
                         (call.between_threads || bytes <= most_folded_twice);
  if (!few && !in_a_pair) return false;
  if (how.has_state) call.leave_unsealed();
  std::byte* out = call.begin(call.input.shape, element_bytes, how.identity);
  if (in_a_pair) {
    const auto land = [&](index_t /*cookie*/, const std::byte* other) {
      how.fold({out, call.input.data, other, call.group.me, 2, static_cast<index_t>(bytes)});
    };
    const int peer = call.group.members[1 - call.group.me];
    swap_with_peer(call.device, call.op, call.group, send_to(peer, call.input.data, bytes),
                   receive_from(peer, land, 0, bytes), [&] { call.prepare_result(); });
    return true;
  }
  alignas(allocation_alignment) std::byte all[brief_call::most_bytes];
  call.device.exchange_on_host(call.op, call.group, {call.input.data, bytes}, {all, bytes * n});
  call.device.count_exchange(bytes * (n - 1), bytes * (n - 1));
  how.fold({out, nullptr, all, n, n, static_cast<index_t>(bytes)});
  return true;
}

}  // namespace meshax::detail
