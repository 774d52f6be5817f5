#pragma once

#include <meshax/ring/counts.hpp>
#include <meshax/runtime/record_rounds.hpp>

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
  device.exchange_on_host(op, group, {mine, bytes}, {mine + bytes, bytes});
  return counts;
}

/// A record holds the headers of all sets for one peer.
inline void swap_headers_in_rounds(device_context& device, const operation& op, const device_group& group, index_t sets,
                                   function_ref<device_counts*(index_t)> set_at) {
  constexpr index_t header = sizeof(count_header);
  const int n = group.size();
  device_counts* first = nullptr;
  index_t record = 0;
  for (index_t s = sets; s-- > 0;) {
    if (set_at(s) == nullptr) continue;
    first = set_at(s);
    record += header;
  }
  if (first == nullptr) return;
  const std::size_t bytes = n * record;
  auto* records =
      first->relay.reserve<std::byte>(static_cast<index_t>(bytes + record_rounds::scratch_bytes(n, bytes, bytes)));
  const auto copy = [&](const strided_copy& plan) { device.backend()->copy(plan); };
  const auto each_set = [&](const auto& visit) {
    std::byte* column = records;
    for (index_t s = 0; s < sets; ++s) {
      if (const device_counts* set = set_at(s)) visit(set->outgoing(), std::exchange(column, column + header));
    }
  };
  each_set([&](count_header* headers, std::byte* column) {
    copy(plan_copy({column, make_dims(record)}, {as_bytes(headers), make_dims(header)}, make_dims(n), header));
  });
  exchange link(device, op);
  record_rounds rounds(group, {records, bytes}, {records, bytes}, records + bytes);
  while (const auto round = rounds.next(copy)) link.join(link.post_uncounted(group, *round));
  link.finish();
  each_set([&](count_header* headers, const std::byte* column) {
    copy(plan_copy({as_bytes(headers + n), make_dims(header)}, {column, make_dims(record)}, make_dims(n), header));
  });
}

inline void swap_headers_directly(device_context& device, const operation& op, const device_group& group, index_t sets,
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
  if (transfers.empty()) return;
  exchange link(device, op);
  link.post_uncounted(group, transfers);
  link.finish();
}

void exchange_counts(device_context& device, const operation& op, const device_group& group, index_t sets,
                     function_ref<device_counts*(index_t)> set_at, std::vector<transfer>& transfers) {
  if (group.size() <= record_rounds::most_direct || device.link().is_on_one_node(group)) {
    swap_headers_directly(device, op, group, sets, set_at, transfers);
  } else {
    swap_headers_in_rounds(device, op, group, sets, set_at);
  }
  for (index_t s = 0; s < sets; ++s) {
    if (device_counts* set = set_at(s))
      device.download(as_bytes(set->on_host.headers()), set->on_device.data(), set->on_device.bytes());
  }
}

}  // namespace meshax::detail
