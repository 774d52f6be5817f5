#pragma once

#include <algorithm>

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
  std::byte* records = call.scratch_bytes(total);
  const bool in_order = is_outermost(input.shape, d);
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
