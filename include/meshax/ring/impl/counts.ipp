#pragma once

#include <meshax/ring/counts.hpp>

namespace meshax::detail {

void write_count_headers(count_header* headers, const device_group& group, count_header common,
                         function_ref<index_t(int)> count_for) {
  for (int i = 0; i < group.size(); ++i) {
    if (i != group.me) common.largest = greater(common.largest, count_for(i));
  }
  for (int i = 0; i < group.size(); ++i) {
    common.count = count_for(i);
    headers[i] = common;
  }
}

index_t ring_counts::largest() const {
  index_t most = 0;
  for (int i = 0; i < size_; ++i) most = greater(most, from(i).largest);
  return most;
}

std::optional<int> ring_counts::disagreeing() const {
  for (int i = 0; i < size_; ++i) {
    if (from(i).arguments != to(i).arguments) return i;
  }
  return std::nullopt;
}

ring_counts exchange_counts(device_context& device, const operation& op, const device_group& group,
                            std::uint64_t arguments, function_ref<index_t(int)> count_for) {
  ring_counts counts(group);
  write_count_headers(counts.headers(), group, {.arguments = arguments}, count_for);
  std::byte* mine = as_bytes(counts.headers());
  const std::size_t bytes = counts.bytes_one_way();
  device.link().exchange_on_host(op, group, {mine, bytes}, {mine + bytes, bytes});
  return counts;
}

void exchange_counts(device_context& device, const operation& op, const device_group& group, index_t sets,
                     function_ref<device_counts*(index_t)> set_at, std::vector<transfer>& transfers) {
  transfers.clear();
  for (index_t s = 0; s < sets; ++s) {
    const device_counts* set = set_at(s);
    if (set == nullptr) continue;
    for (int i = 0; i < group.size(); ++i) {
      if (i == group.me) continue;
      count_header* header = set->outgoing() + i;
      transfers.push_back(send_to(group.members[i], as_bytes(header), sizeof(count_header)));
      transfers.push_back(receive_from(group.members[i], as_bytes(header + group.size()), sizeof(count_header)));
    }
  }
  if (!transfers.empty()) {
    exchange link(device, op);
    link.post_uncounted(group, transfers);
    link.finish();
  }
  for (index_t s = 0; s < sets; ++s) {
    if (device_counts* set = set_at(s))
      device.download(as_bytes(set->on_host.headers()), set->on_device.data(), set->on_device.bytes());
  }
}

}  // namespace meshax::detail
