#pragma once

#include <algorithm>

#include <meshax/array/to_host.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

/// One of `count` slabs of `part`, cut along its first dimension that is long enough, or else its longest.
inline box batch_of(box part, int count, int number) {
  if (part.shape.rank == 0 || count == 1) return part;
  int d = 0;
  for (int other = 1; other < part.shape.rank && part.shape[d] < count; ++other) {
    if (part.shape[other] > part.shape[d]) d = other;
  }
  const interval cut = block_interval(part.shape[d], count, number);
  part.start[d] += cut.start;
  part.shape[d] = cut.size();
  return part;
}

/// Gives every holder the bytes `starts[i]` to `starts[i + 1]` of `all` from each other holder i.
inline void gather_from_holders(device_context& device, const operation& op, const device_group& holders,
                                const block_state& mine, const block_state& all, std::span<const index_t> starts) {
  const int n = holders.size();
  const bool directly = sends_directly(device.link(), holders, all.bytes() / n);
  const buffer scratch(device.backend(), directly ? 0 : all.bytes());
  exchange link(device, op);
  if (directly) {
    std::vector<transfer> transfers;
    for (int i = 0; i < n; ++i) {
      if (i == holders.me) continue;
      transfers.push_back(send_to(holders.members[i], mine.data, mine.bytes()));
      transfers.push_back(receive_from(holders.members[i], all.data + starts[i], starts[i + 1] - starts[i]));
    }
    link.post(holders, transfers);
  } else {
    record_rounds rounds(holders, {mine.data, mine.bytes()}, {all.data, all.bytes()}, scratch.data(), starts);
    const auto copy = [&](const strided_copy& plan) { device.backend()->copy(plan); };
    while (const auto round = rounds.next(copy)) link.join(link.post(holders, *round));
  }
  link.finish();
}

void read_remote_blocks(device_context& device, const array_state& state, const box& region,
                        const strided<std::byte>& host, std::size_t batch_bytes) {
  const placement& where = state.placed();
  const block_state& local = state.locals.front();
  const device_group holders = one_copy_group(state.cut, device.id());
  const int n = holders.size();
  if (n == 1) return;
  const auto bytes_of = [&](const box& part) {
    return static_cast<index_t>(byte_size(part.shape, local.element_bytes));
  };
  std::vector<box> parts(n);
  auto most = static_cast<index_t>(batch_bytes);
  for (int i = 0; i < n; ++i) {
    parts[i] = intersect(where.box_of(holders.members[i]), region);
    most = std::max(most, bytes_of(parts[i]));
  }
  const auto batches = static_cast<int>(std::max<index_t>(ceil_div(bytes_of(region), most), 1));
  operation op{"to_host", {}, region.shape};
  for (int d = 0; d < region.start.rank; ++d) op.arguments = fingerprint(op.arguments, region.start[d]);

  std::vector<index_t> starts(n + 1);
  for (int batch = 0; batch < batches; ++batch) {
    const auto piece = [&](int i) { return batch_of(parts[i], batches, batch); };
    for (int i = 0; i < n; ++i) starts[i + 1] = starts[i] + bytes_of(piece(i));
    const block_state all = allocate_block(device.backend(), make_dims(starts[n]), 1);
    gather_from_holders(device, op, holders, packed(local, relative_to(piece(holders.me), where.box_of(device.id()))),
                        all, starts);
    block_state arrived = all;
    arrived.element_bytes = local.element_bytes;
    for (int i = 0; i < n; ++i) {
      if (i == holders.me || starts[i] == starts[i + 1]) continue;
      const box part = piece(i);
      arrived.data = all.data + starts[i];
      arrived.shape = part.shape;
      copy_to_host(device, corner(host, relative_to(part, region)), arrived, whole(part.shape));
    }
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
