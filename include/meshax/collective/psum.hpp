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

/// The same for a few bytes or for two devices. Says whether it has done so.
MESHAX_INLINE bool reduce_briefly(brief_call& call, const reduction& how, std::size_t element_bytes);

template <class Over, class T, class Mesh, class Block, class... Options>
auto all_reduce(std::string_view name, const device<Mesh>& self, const Block& values, const reduction& how,
                const Options&... options) {
  const auto start = [&](collective_call& call) {
    call.op.arguments += how.identity;
    call.make_result(call.input.shape, sizeof(T));
    start_all_reduce(call, how);
  };
  const auto attempt = [&](brief_call& call) { return reduce_briefly(call, how, sizeof(T)); };
  return run_collective<Over, outcome::replicated, T, Block::rank>(name, self, values, or_briefly(start, attempt),
                                                                   options...);
}

}  // namespace detail

/// The sum over the devices along `Over`. Integers wrap, and bools are counted in an int.
template <axis_selection... Over, device_mesh Mesh, any_block Block, collective_option... Options>
auto psum(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, detail::total_of<typename Block::value_type>>(
      "psum", self, values, detail::built_in_reduction<detail::sum_op, Block>(detail::access::state(self)), options...);
}

/// The maximum, which is NaN if any value is.
template <axis_selection... Over, device_mesh Mesh, any_block Block, collective_option... Options>
auto pmax(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, typename Block::value_type>(
      "pmax", self, values, detail::built_in_reduction<detail::max_op, Block>(detail::access::state(self)), options...);
}

/// The minimum, which is NaN if any value is.
template <axis_selection... Over, device_mesh Mesh, any_block Block, collective_option... Options>
auto pmin(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, typename Block::value_type>(
      "pmin", self, values, detail::built_in_reduction<detail::min_op, Block>(detail::access::state(self)), options...);
}

/// The fold of the devices' values with `op(a, b)`, from the first device to the last. `op` runs on the device, and
/// need not commute.
template <axis_selection... Over, device_mesh Mesh, any_block Block, std::copy_constructible Op,
          collective_option... Options>
auto preduce(const device<Mesh>& self, const Block& values, const Op& op, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, typename Block::value_type>(
      "preduce", self, values, detail::custom_reduction<Block>(detail::access::state(self), op), options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/psum.ipp>
#endif
