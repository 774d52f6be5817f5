#pragma once

#include <meshax/array/shard.hpp>

namespace meshax::detail {

array_state allocate_array(const mesh_state& on, const placement& where, std::size_t element_bytes) {
  array_state state(on, where.cut());
  state.known = where;
  on.devices->run([&](int i, device_context& device) {
    state.locals[i] = allocate_block(device.backend(), where.box_of(device.id()).shape, element_bytes);
  });
  return state;
}

void clear_array(const array_state& state) {
  state.devices().run(
      [&](int i, device_context& device) { device.backend()->fill(state.locals[i].data, 0, state.locals[i].bytes()); });
}

void write_array(const array_state& state, const strided<const std::byte>& host, const dims& shape) {
  const placement& where = state.placed();
  require(shape == where.shape(), "shard: host data of shape ", shape, " does not fit an array of shape ",
          where.shape());
  state.devices().run([&](int i, device_context& device) {
    copy_from_host(device, state.locals[i], corner(host, where.box_of(device.id())));
  });
}

}  // namespace meshax::detail
