#pragma once

#include <concepts>

#include <meshax/collective/pending.hpp>
#include <meshax/collective/reduction.hpp>

namespace meshax {
namespace detail {

/// Recursive doubling: in each round a device puts the running value of the device `reach` before it in front of its
/// own.
inline void start_scan(collective_call& call, const reduction& how, bool exclusive_of_own) {
  const int n = call.group.size();
  const int me = call.group.me;
  call.op.arguments = fingerprint(call.op.arguments, exclusive_of_own, how.identity);
  call.make_result(call.input.shape);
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
    const auto round = [=, &running] { post_round(first, reach, running, earlier); };
    reach == 1 && !exclusive_of_own ? round() : call.then(round);
    if (me - reach >= first) call.then([fold = how.fold, request] { fold(request); });
  }
}

template <class Over, class Mesh, class Block, class... Options>
auto scan(const device<Mesh>& self, const Block& values, const reduction& how, const Options&... options) {
  const auto start = [&](collective_call& call) { start_scan(call, how, has_option<exclusive_option, Options...>); };
  return run_collective<Over, outcome::varying, typename Block::value_type, Block::rank>("pscan", self, values, start,
                                                                                         options...);
}

}  // namespace detail

/// The sum of the blocks up to and including this device's, along `Over`. With `exclusive`, of those before it; the
/// first device then gets zeros. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, device_block Block,
          collective_option<detail::exclusive_option>... Options>
auto pscan(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::scan<detail::axis_list_of<Over...>>(
      self, values, detail::built_in_reduction<detail::sum_op, Block>(detail::backend_of(self)), options...);
}

/// The same with an associative `op(earlier, later)`, which runs on the device.
template <axis_selection... Over, device_mesh Mesh, device_block Block, std::copy_constructible Op,
          collective_option<detail::exclusive_option>... Options>
  requires(!collective_option<Op, detail::exclusive_option>)
auto pscan(const device<Mesh>& self, const Block& values, const Op& op, const Options&... options) {
  return detail::scan<detail::axis_list_of<Over...>>(
      self, values, detail::custom_reduction<Block>(detail::backend_of(self), op), options...);
}

}  // namespace meshax
