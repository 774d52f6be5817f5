#pragma once

// Reductions whose result every device gets, with the same bits. All are collective and in stream order, take the
// options of options.hpp, and return a block that no longer varies along their axes.

#include <concepts>

#include <meshax/collective/pending.hpp>
#include <meshax/collective/reduce_parts.hpp>

namespace meshax {
namespace detail {

/// Reduces `call.input` into `call.output`.
inline void start_all_reduce(collective_call& call, const reduction& how) {
  const int n = call.group.size();
  const std::size_t bytes = call.input.bytes();
  const std::uint64_t moved = 2 * bytes * (n - 1) / n;
  if (call.post_native(how.call(native_collective::kind::all_reduce, call.input.data, call.output.data, bytes), moved,
                       moved))
    return;

  const dims flat = call.input.shape = call.output.shape = make_dims(call.input.shape.product());
  // Sending everything to everyone takes one round instead of two, and between two devices no more bytes.
  constexpr std::size_t small = 128 << 10;
  if (n <= 2 || bytes * n <= small)
    return reduce_parts(call, how, [&](int /*member*/) { return whole(flat); }, call.output);

  const auto part_of = [flat, n](int member) { return slab(flat, 0, block_interval(flat[0], n, member)); };
  const block_state reduced = packed(call.output, part_of(call.group.me));
  reduce_parts(call, how, part_of, reduced);
  call.then([&call, part_of, reduced] {
    for (int i = 0; i < call.group.size(); ++i) {
      if (i == call.group.me) continue;
      call.send(i, reduced);
      call.receive_part(i, part_of(i));
    }
    call.post();
  });
}

/// Reduces a few bytes between the threads of one process, and blocks. Says whether they were few enough. It pairs up
/// with a peer's start_all_reduce.
inline bool reduce_at_once(collective_call& call, const reduction& how) {
  constexpr std::size_t room = 4096;
  const int n = call.group.size();
  const std::size_t bytes = call.input.bytes();
  if (bytes * n > room || call.device.tracing() != nullptr) return false;
  alignas(allocation_alignment) std::byte all[room];
  call.device.link().exchange_on_host(call.op, call.group, {call.input.data, bytes}, {all, bytes * n});
  call.device.count_exchange(bytes * (n - 1), bytes * (n - 1));
  how.fold({call.output.data, nullptr, all, n, n, static_cast<index_t>(bytes)});
  return true;
}

template <class Over, class Mesh, class Block, class... Options>
auto all_reduce(std::string_view name, const device<Mesh>& self, const Block& values, const reduction& how,
                const Options&... options) {
  const auto start = [&](collective_call& call) {
    call.op.arguments = fingerprint(call.op.arguments, how.identity);
    call.make_result(call.input.shape);
    if constexpr (Mesh::platform_type::on_host && !has_option<async_option, Options...>) {
      if (access::state(self).mesh.devices->all_local() && reduce_at_once(call, how)) return;
    }
    start_all_reduce(call, how);
  };
  return run_collective<Over, outcome::replicated, typename Block::value_type, Block::rank>(name, self, values, start,
                                                                                            options...);
}

}  // namespace detail

/// The sum over the devices along `Over`. Integers wrap.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto psum(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>>(
      "psum", self, values, detail::built_in_reduction<detail::sum_op, Block>(detail::backend_of(self)), options...);
}

/// The maximum, which is NaN if any value is.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto pmax(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>>(
      "pmax", self, values, detail::built_in_reduction<detail::extreme_op<true>, Block>(detail::backend_of(self)),
      options...);
}

/// The minimum, which is NaN if any value is.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto pmin(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>>(
      "pmin", self, values, detail::built_in_reduction<detail::extreme_op<false>, Block>(detail::backend_of(self)),
      options...);
}

/// The fold of the devices' values with `op(a, b)`, from the first device to the last. `op` runs on the device, and
/// need not commute.
template <axis_selection... Over, device_mesh Mesh, device_block Block, std::copy_constructible Op,
          collective_option... Options>
auto preduce(const device<Mesh>& self, const Block& values, const Op& op, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>>(
      "preduce", self, values, detail::custom_reduction<Block>(detail::backend_of(self), op), options...);
}

}  // namespace meshax
