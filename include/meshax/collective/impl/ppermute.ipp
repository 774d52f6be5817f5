#pragma once

#include <meshax/collective/ppermute.hpp>

namespace meshax::detail {

partners::partners(collective_call& call, const permutation& pairs)
    : destination(call.group.members.size(), nobody), source(destination) {
  const int n = call.group.size();
  for (const auto& [from, to] : pairs) {
    require(from >= 0 && from < n && to >= 0 && to < n, call.op.name, ": the pair (", from, ", ", to,
            ") is out of range for ", n, " devices");
    require(std::exchange(destination[from], to) == nobody, call.op.name, ": index ", from, " is a source twice");
    require(std::exchange(source[to], from) == nobody, call.op.name, ": index ", to, " is a destination twice");
  }
  for (const int to : destination) call.op.arguments = fingerprint(call.op.arguments, to);
}

void plan_permute(collective_call& call, const partners& pairs, const dims& shape) {
  const int me = call.group.me;
  call.make_result(shape);
  if (pairs.source[me] == me) return call.keep_part(whole(shape), whole(shape));
  if (pairs.destination[me] != nobody) call.send(pairs.destination[me], call.input);
  if (pairs.source[me] != nobody) return call.receive(pairs.source[me], call.output);
  call.output.backend->fill(call.output.data, 0, call.output.bytes());
}

void start_ppermute(collective_call& call, const permutation& perm) {
  const partners pairs(call, perm);
  plan_permute(call, pairs, call.input.shape);
  // GPUs need the whole group to call. Empty messages round the ring make a missing device an error on CPUs too.
  const int n = call.group.size();
  bool any_idle = false;
  for (int i = 0; i < n; ++i) any_idle = any_idle || !pairs.involves(i) || pairs.source[i] == i;
  if (any_idle && n > 1) {
    call.add(send_to(call.group.members[(call.group.me + 1) % n], nullptr, 0));
    call.add(receive_from(call.group.members[(call.group.me + n - 1) % n], nullptr, 0));
  }
  call.post();
}

void start_ppermute_v(collective_call& call, const permutation& perm, int dimension) {
  const int d = call.checked_dimension(dimension, call.input.shape.rank);
  const partners pairs(call, perm);
  const std::vector<index_t> lengths = call.gather_lengths(d);
  const int source = pairs.source[call.group.me];
  plan_permute(call, pairs, call.input.shape.with(d, source == nobody ? 0 : lengths[source]));
  call.post();
}

void start_psend(collective_call& call, const permutation& perm) {
  const partners pairs(call, perm);
  plan_permute(call, pairs, call.input.shape);
  if (!pairs.involves(call.group.me)) return;
  std::vector<int> involved;
  int me = 0;
  for (int i = 0; i < call.group.size(); ++i) {
    if (i == call.group.me) me = static_cast<int>(involved.size());
    if (pairs.involves(i)) involved.push_back(call.group.members[i]);
  }
  call.group = {std::move(involved), me};
  call.post();
}

}  // namespace meshax::detail
