#pragma once

#include <meshax/collective/pending.hpp>

namespace meshax {
namespace detail {

inline void start_broadcast(collective_call& call, int source) {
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
  if (!sends) call.receive(source, call.output);
  for (int i = 0; sends && i < n; ++i) {
    if (i != source) call.send(i, call.input);
  }
  call.post();
  if (sends) call.keep_part(whole(call.input.shape), whole(call.input.shape));
}

}  // namespace detail

/// The block of the device at index `source` along `Over`. The other devices' blocks give only the shape. The result no
/// longer varies along `Over`. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto pbroadcast(const device<Mesh>& self, const Block& values, int source, const Options&... options) {
  const auto start = [&](detail::collective_call& call) { detail::start_broadcast(call, source); };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::replicated, typename Block::value_type,
                                Block::rank>("pbroadcast", self, values, start, options...);
}

}  // namespace meshax
