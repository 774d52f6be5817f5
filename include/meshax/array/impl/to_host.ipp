#pragma once

#include <meshax/array/to_host.hpp>

namespace meshax::detail {

void read_remote_blocks(device_context& device, const array_state& state, const box& region,
                        const strided<std::byte>& host) {
  const placement& where = state.placed();
  const block_state& local = state.locals.front();
  const device_group holders = one_copy_group(state.cut, device.id());
  const box own = where.box_of(device.id());
  const block_state outgoing = packed(local, relative_to(intersect(own, region), own));
  for (int distance = 1, n = holders.size(); distance < n; ++distance) {
    const int source = holders.members[(holders.me + n - distance) % n];
    const box part = intersect(where.box_of(source), region);
    const block_state incoming = allocate_block(device.backend(), part.shape, local.element_bytes);
    exchange link(device, {"to_host", {}, region.shape});
    link.post(holders,
              std::array{send_to(holders.members[(holders.me + distance) % n], outgoing.data, outgoing.bytes()),
                         receive_from(source, incoming.data, incoming.bytes())});
    link.finish();
    copy_to_host(device, corner(host, relative_to(part, region)), incoming, whole(part.shape));
  }
}

void read_region(const array_state& state, const box& region, const strided<std::byte>& host) {
  const placement& where = state.placed();
  state.devices().compare_replicas();
  const bool all_local = state.devices().all_local();
  state.devices().run([&](int i, device_context& device) {
    if (!all_local) read_remote_blocks(device, state, region, host);
    const box own = where.box_of(device.id());
    const box part = intersect(own, region);
    if (part.empty() || (all_local && state.cut.replica_id(device.id()) != 0)) return;
    copy_to_host(device, corner(host, relative_to(part, region)), state.locals[i], relative_to(part, own));
  });
}

}  // namespace meshax::detail
