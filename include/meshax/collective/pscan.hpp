#pragma once

#include <concepts>

#include <meshax/collective/pending.hpp>
#include <meshax/collective/reduction.hpp>

namespace meshax {
namespace detail {

/// Recursive doubling: in each round a device puts the running value of the device `reach` before it in front of its
/// own.
MESHAX_INLINE void start_scan(collective_call& call, const reduction& how, bool exclusive_of_own);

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

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/pscan.ipp>
#endif
