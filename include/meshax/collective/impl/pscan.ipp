#pragma once

#include <meshax/collective/pscan.hpp>

namespace meshax::detail {

void start_scan(collective_call& call, const reduction& how, bool exclusive_of_own) {
  const int n = call.group.size();
  const int me = call.group.me;
  call.op.arguments = fingerprint(call.op.arguments, exclusive_of_own, how.identity);
  const block_state& running = call.output;
  const auto post_round = [&call, n, me](int first, int reach, const block_state& from, const block_state& to) {
    if (me >= first && me + reach < n) call.send(me + reach, from);
    if (me - reach >= first) call.receive(me - reach, to);
    call.post();
  };

  // An exclusive scan is an inclusive one of the values moved up by a device, without the first device.
  const int first = exclusive_of_own ? 1 : 0;
  if (exclusive_of_own) {
    if (me == 0) running.backend->fill(running.data, 0, running.bytes());
    post_round(0, 1, call.input, running);
  } else {
    running.backend->copy_bytes(running.data, call.input.data, running.bytes());
  }
  const block_state earlier = call.scratch(running.shape);
  const fold_request request{running.data, running.data, earlier.data, 1, 2, static_cast<index_t>(running.bytes())};
  for (int reach = 1; first + reach < n; reach *= 2) {
    call.then_post([=, &running] { post_round(first, reach, running, earlier); });
    if (me - reach >= first) call.then([fold = how.fold, request] { fold(request); });
  }
}

void start_wide_scan(collective_call& call, const reduction& how, bool exclusive_of_own, std::size_t running_bytes,
                     const fold_function& widen, const fold_function& narrow) {
  const auto conversion = [](const block_state& from, const block_state& to) {
    return fold_request{to.data, from.data, nullptr, 0, 1, static_cast<index_t>(from.bytes())};
  };
  const block_state given = call.hold(call.input);
  const block_state result = call.output;
  call.input = allocate_block(given.backend, given.shape, running_bytes);
  call.hold(call.input);
  call.output = call.scratch(given.shape);
  widen(conversion(given, call.input));
  start_scan(call, how, exclusive_of_own);
  call.then([narrow, request = conversion(call.output, result)] { narrow(request); });
}

}  // namespace meshax::detail
