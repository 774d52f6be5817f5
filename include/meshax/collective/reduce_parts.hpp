#pragma once

#include <meshax/collective/collective_call.hpp>
#include <meshax/collective/reduction.hpp>

namespace meshax::detail {

/// Sends each member its part of the input, and folds the parts that come here into the dense block `out`.
template <class PartOf>
void reduce_parts(collective_call& call, const reduction& how, const PartOf& part_of, const block_state& out) {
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

}  // namespace meshax::detail
