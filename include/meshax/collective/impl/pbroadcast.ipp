#pragma once

#include <meshax/collective/pbroadcast.hpp>
#include <meshax/collective/rounds.hpp>

namespace meshax::detail {

void start_broadcast(collective_call& call, int source) {
  const int n = call.group.size();
  require(source >= 0 && source < n, "pbroadcast: the source is index ", source, " of ", n, " devices");
  call.op.arguments = fingerprint(call.op.arguments, source);
  call.make_result(call.input.shape);
  const bool sends = call.group.me == source;
  const std::size_t bytes = call.input.bytes();
  if (call.post_native({.what = native_collective::kind::broadcast,
                        .from = call.input.data,
                        .to = call.output.data,
                        .count = bytes,
                        .root = source},
                       sends ? bytes * (n - 1) : 0, sends ? 0 : bytes)) {
    return;
  }
  if (call.sends_directly(bytes)) {
    if (!sends) call.receive(source, call.output);
    for (int i = 0; sends && i < n; ++i) {
      if (i != source) call.send(i, call.input);
    }
    call.post();
  } else {
    add_broadcast_rounds(call, source);
  }
  if (sends) call.keep_part(whole(call.input.shape), whole(call.input.shape));
}

}  // namespace meshax::detail
