#pragma once

// Reductions whose result every device gets, with the same bits. All are collective and in stream order, take the
// options of options.hpp, and return a block that no longer varies along their axes.

#include <concepts>

#include <meshax/collective/pending.hpp>
#include <meshax/collective/reduce_parts.hpp>

namespace meshax {
namespace detail {

/// Reduces `call.input` into `call.output`.
MESHAX_INLINE void start_all_reduce(collective_call& call, const reduction& how);

/// Reduces a few bytes between the threads of one process, and blocks. Says whether they were few enough. It pairs up
/// with a peer's start_all_reduce.
MESHAX_INLINE bool reduce_at_once(collective_call& call, const reduction& how);

template <class Over, class T, class Mesh, class Block, class... Options>
auto all_reduce(std::string_view name, const device<Mesh>& self, const Block& values, const reduction& how,
                const Options&... options) {
  const auto start = [&](collective_call& call) {
    call.op.arguments = fingerprint(call.op.arguments, how.identity);
    call.make_result(call.input.shape, sizeof(T));
    if constexpr (Mesh::platform_type::on_host && !has_option<async_option, Options...>) {
      if (access::state(self).mesh.devices->all_local() && reduce_at_once(call, how)) return;
    }
    start_all_reduce(call, how);
  };
  return run_collective<Over, outcome::replicated, T, Block::rank>(name, self, values, start, options...);
}

}  // namespace detail

/// The sum over the devices along `Over`. Integers wrap, and bools are counted in an int.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto psum(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, detail::total_of<typename Block::value_type>>(
      "psum", self, values, detail::built_in_reduction<detail::sum_op, Block>(detail::access::state(self)), options...);
}

/// The maximum, which is NaN if any value is.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto pmax(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, typename Block::value_type>(
      "pmax", self, values, detail::built_in_reduction<detail::max_op, Block>(detail::access::state(self)), options...);
}

/// The minimum, which is NaN if any value is.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto pmin(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, typename Block::value_type>(
      "pmin", self, values, detail::built_in_reduction<detail::min_op, Block>(detail::access::state(self)), options...);
}

/// The fold of the devices' values with `op(a, b)`, from the first device to the last. `op` runs on the device, and
/// need not commute.
template <axis_selection... Over, device_mesh Mesh, device_block Block, std::copy_constructible Op,
          collective_option... Options>
auto preduce(const device<Mesh>& self, const Block& values, const Op& op, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, typename Block::value_type>(
      "preduce", self, values, detail::custom_reduction<Block>(detail::access::state(self), op), options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/psum.ipp>
#endif
