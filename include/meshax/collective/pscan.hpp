#pragma once

#include <concepts>

#include <meshax/collective/pending.hpp>
#include <meshax/collective/reduction.hpp>

namespace meshax {
namespace detail {

/// Scans `call.input` into `call.output` by recursive doubling: in each round a device puts the running value of the
/// device `reach` before it in front of its own.
MESHAX_INLINE void start_scan(collective_call& call, const reduction& how, bool exclusive_of_own);

/// The same where the running values are wider than the input. `widen` and `narrow` convert one operand.
MESHAX_INLINE void start_wide_scan(collective_call& call, const reduction& how, bool exclusive_of_own,
                                   std::size_t running_bytes, const fold_function& widen, const fold_function& narrow);

template <class Over, class T, class Mesh, class Block, class Start, class... Options>
auto scan(const device<Mesh>& self, const Block& values, const Start& start_into_result, const Options&... options) {
  const auto start = [&](collective_call& call) {
    call.make_result(call.input.shape, sizeof(T));
    start_into_result(call, has_option<exclusive_option, Options...>);
  };
  return run_collective<Over, outcome::varying, T, Block::rank>("pscan", self, values, start, options...);
}

template <class Block>
void start_sum_scan(const device_state& self, collective_call& call, bool exclusive_of_own) {
  using platform_type = typename Block::platform_type;
  using T = typename Block::value_type;
  using S = scalar_of<T>;
  using sum = sum_of<total_of<S>>;
  if constexpr (std::is_same_v<S, sum> || !built_in_number<T>) {
    start_scan(call, built_in_reduction<sum_op, Block>(self), exclusive_of_own);
  } else {
    constexpr std::size_t parts = sizeof(T) / sizeof(S);  // NOLINT(bugprone-sizeof-expression)
    start_wide_scan(call, reduction_with<sum_op, platform_type, fold_types<sum>>(self), exclusive_of_own,
                    sizeof(sum) * parts, make_folder<platform_type, fold_types<S, sum, sum>>(self, sum_op{}),
                    make_folder<platform_type, fold_types<sum, sum, total_of<S>>>(self, sum_op{}));
  }
}

}  // namespace detail

/// The sum of the blocks up to and including this device's, along `Over`. With `exclusive`, of those before it; the
/// first device then gets zeros. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, any_block Block,
          collective_option<detail::exclusive_option>... Options>
auto pscan(const device<Mesh>& self, const Block& values, const Options&... options) {
  const auto start = [&](detail::collective_call& call, bool exclusive_of_own) {
    detail::start_sum_scan<Block>(detail::access::state(self), call, exclusive_of_own);
  };
  return detail::scan<detail::axis_list_of<Over...>, detail::total_of<typename Block::value_type>>(self, values, start,
                                                                                                   options...);
}

/// The same with an associative `op(earlier, later)`, which runs on the device.
template <axis_selection... Over, device_mesh Mesh, any_block Block, std::copy_constructible Op,
          collective_option<detail::exclusive_option>... Options>
  requires(!collective_option<Op, detail::exclusive_option>)
auto pscan(const device<Mesh>& self, const Block& values, const Op& op, const Options&... options) {
  const detail::reduction how = detail::custom_reduction<Block>(detail::access::state(self), op);
  const auto start = [&](detail::collective_call& call, bool exclusive_of_own) {
    detail::start_scan(call, how, exclusive_of_own);
  };
  return detail::scan<detail::axis_list_of<Over...>, typename Block::value_type>(self, values, start, options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/pscan.ipp>
#endif
