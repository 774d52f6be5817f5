#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include <meshax/collective/reduce_parts.hpp>
#include <meshax/collective/rounds.hpp>

namespace meshax::detail {

/// Sends each member its part of the input, and folds the parts that come here into the dense block `out`.
inline void reduce_directly(collective_call& call, const reduction& how, function_ref<box(int)> part_of,
                            const block_state& out) {
  const int n = call.group.size();
  const int me = call.group.me;
  const block_state mine = call.hold(packed(call.input, part_of(me)));
  fold_request request{out.data, mine.data, nullptr, me, n, static_cast<index_t>(mine.bytes())};
  for (int i = 0; i < n; ++i) {
    if (i != me) call.send_part(i, part_of(i));
  }
  if (n == 2 && how.built_in && mine.backend->on_host()) {
    // With a single other operand there is no order to keep, so it is folded where it lies.
    call.land = [fold = how.fold, request](index_t /*cookie*/, const std::byte* other) {
      fold_request with_other = request;
      with_other.others = other;
      fold(with_other);
    };
    call.add(receive_from(call.group.members[1 - me], call.land, 0, mine.bytes()));
  } else {
    std::byte* others = call.scratch(make_dims(n - 1, mine.shape.product())).data;
    for (int i = 0; i < n; ++i) {
      if (i != me)
        call.add(receive_from(call.group.members[i], others + (i < me ? i : i - 1) * request.bytes, mine.bytes()));
    }
    request.others = others;
    call.then([fold = how.fold, request] { fold(request); });
  }
  call.post();
}

/// Each round passes on the far half of the blocks that a member still holds, and folds what it gets into the near
/// half. So a member sends every byte once, to log2(N) peers, and the order of the sums depends only on N. `cut` is
/// where the member's own block starts, and `bytes_of` gives each member's size.
inline void reduce_by_halving(collective_call& call, const reduction& how, index_t cut,
                              function_ref<index_t(int)> bytes_of, std::byte* out) {
  const int n = call.group.size();
  const int me = call.group.me;
  std::vector<index_t> starts(n + 1);  // of the blocks of the members ahead, from this one
  for (int i = 0; i < n; ++i) starts[i + 1] = starts[i] + bytes_of((me + i) % n);
  std::byte* sums = call.scratch_bytes(starts[n]);
  call.input.backend->copy_bytes(sums, call.input.data + cut, starts[n] - cut);
  call.input.backend->copy_bytes(sums + (starts[n] - cut), call.input.data, cut);

  const auto farthest = static_cast<int>(std::bit_floor(n - 1U));
  std::byte* arrivals = call.scratch_bytes(starts[farthest]);
  for (int held = n, reach = farthest; reach > 0; held = reach, reach /= 2) {
    const index_t received = starts[held - reach];
    const std::array round{
        send_to(call.group.members[(me + reach) % n], sums + starts[reach], starts[held] - starts[reach]),
        receive_from(call.group.members[(me + n - reach) % n], arrivals, received)};
    call.then_post([&call, round] {
      for (const transfer& t : round) call.add(t);
      call.post();
    });
    const fold_request request{reach == 1 ? out : sums, sums, arrivals, 0, 2, received, reach == 1 ? n : 1};
    call.then([fold = how.fold, request] { fold(request); });
  }
}

void reduce_whole(collective_call& call, const reduction& how) {
  const int n = call.group.size();
  const std::size_t bytes = call.input.bytes();
  if (call.sends_directly(bytes))
    return reduce_directly(call, how, [&](int /*member*/) { return whole(call.input.shape); }, call.output);
  std::byte* all = call.scratch_bytes(n * bytes);
  add_record_rounds(call, {call.input.data, bytes}, {all, n * bytes});
  const fold_request request{call.output.data, nullptr, all, n, n, static_cast<index_t>(bytes)};
  call.then([fold = how.fold, request] { fold(request); });
}

/// A member's place in a tree whose root is the first. It speaks for the `size` members that start with it.
struct subtree {
  // With more threads than cores, each level costs every thread a turn on a core, so the tree is shallow.
  static constexpr int radix = 32;

  subtree(int me, int members) : first(me) {
    int span = 1;
    while (span < members && me % (span * radix) == 0) span *= radix;
    size = std::min(span, members - me);
    parent = me - me % (span * radix);
  }

  /// Calls `visit(child, members that it speaks for)`.
  void for_each_child(function_ref<void(int, int)> visit) const {
    for (int span = 1; span < size; span *= radix) {
      for (int offset = span; offset < std::min(size, span * radix); offset += span)
        visit(first + offset, std::min(span, size - offset));
    }
  }

  int first;
  int size;
  int parent;
};

void reduce_on_first(collective_call& call, const reduction& how) {
  const int n = call.group.size();
  const subtree mine(call.group.me, n);
  const std::size_t bytes = call.input.bytes();
  std::byte* operands = mine.size == 1 ? call.input.data : call.scratch_bytes(mine.size * bytes);
  const auto pass_up = [&call, mine, operands, bytes] {
    call.add(send_to(call.group.members[mine.parent], operands, mine.size * bytes));
    call.receive(mine.parent, call.output);
    call.post();
  };
  if (mine.size == 1) return pass_up();

  call.input.backend->copy_bytes(operands, call.input.data, bytes);
  mine.for_each_child([&](int child, int size) {
    call.add(receive_from(call.group.members[child], operands + (child - mine.first) * bytes, size * bytes));
  });
  call.post();
  if (mine.first == 0) {
    const fold_request request{call.output.data, nullptr, operands, n, n, static_cast<index_t>(bytes)};
    call.then([fold = how.fold, request] { fold(request); });
  } else {
    call.then_post(pass_up);
  }
  call.then_post([&call, mine] {
    mine.for_each_child([&](int child, int /*size*/) { call.send(child, call.output); });
    call.post();
  });
}

void reduce_blocks(collective_call& call, const reduction& how, int d, const block_state& out) {
  const int n = call.group.size();
  const block_state& input = call.input;
  const auto part_of = [&](int member) { return slab(input.shape, d, block_interval(input.shape[d], n, member)); };
  const auto bytes_of = [&](int member) {
    return static_cast<index_t>(byte_size(part_of(member).shape, input.element_bytes));
  };
  const index_t record = bytes_of(0);  // No part is larger.
  if (call.sends_directly(record)) return reduce_directly(call, how, part_of, out);

  const std::size_t total = n * record;
  const bool in_order = is_outermost(input.shape, d);
  // Passing values on unreduced takes log2(N) / 2 times the bytes, which many bytes between machines cannot afford.
  if (total > (128 << 10) && in_order && how.type.known() && !call.device.link().is_near(call.group)) {
    index_t cut = 0;
    for (int i = 0; i < call.group.me; ++i) cut += bytes_of(i);
    return reduce_by_halving(call, how, cut, bytes_of, out.data);
  }
  std::byte* records = call.scratch_bytes(total);
  const bool as_it_lies = in_order && total == input.bytes();
  if (in_order && !as_it_lies) input.backend->copy_bytes(records, input.data, input.bytes());
  for (int i = 0; !in_order && i < n; ++i) {
    const box part = part_of(i);
    input.backend->copy(plan_copy({records + i * record, dense_strides(part.shape, input.element_bytes)},
                                  input.read_at(part), part.shape, input.element_bytes));
  }
  add_record_rounds(call, {as_it_lies ? input.data : records, total}, {records, total});

  // A fold wants its operands without gaps.
  const index_t own = bytes_of(call.group.me);
  std::byte* operands = own == record ? records : call.scratch_bytes(n * own);
  call.then([&call, fold = how.fold, to = out.data, records, operands, n, own, record] {
    if (own == 0) return;
    if (own != record)
      call.input.backend->copy(plan_copy({operands, make_dims(own)}, {records, make_dims(record)}, make_dims(n), own));
    fold({to, nullptr, operands, n, n, own});
  });
}

}  // namespace meshax::detail
