#pragma once

#include <array>

#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

std::uint64_t operation::fingerprint() const {
  const std::hash<std::string_view> hash;
  std::uint64_t all = detail::fingerprint(arguments + hash(name), hash(type));
  for (int d = 0; shape && d < shape->rank; ++d) all = detail::fingerprint(all + (*shape)[d]);
  return all;
}

std::string to_string(const operation& op) {
  return concat(op.name, op.type.empty() ? "" : " of ", op.type, op.shape ? concat(" ", *op.shape) : "");
}

std::vector<transfer> record_transfers(const device_group& group, std::span<const std::byte> mine,
                                       std::span<std::byte> all) {
  const std::size_t bytes = all.size() / group.members.size();
  const std::size_t stride = mine.size() == all.size() ? bytes : 0;
  std::vector<transfer> transfers;
  transfers.reserve(2 * group.members.size());
  for (int i = 0; i < group.size(); ++i) {
    if (i == group.me) continue;
    transfers.push_back(send_to(group.members[i], mine.data() + i * stride, bytes));
    transfers.push_back(receive_from(group.members[i], all.data() + i * bytes, bytes));
  }
  return transfers;
}

void copy_own_record(const device_group& group, std::span<const std::byte> mine, std::span<std::byte> all) {
  const std::size_t bytes = all.size() / group.members.size();
  const std::size_t offset = group.me * bytes;
  std::ranges::copy(mine.subspan(mine.size() == all.size() ? offset : 0, bytes), all.subspan(offset).begin());
}

void transport::swap(const operation& op, const device_group& group, const transfer& out, const transfer& in,
                     function_ref<void()> meanwhile) {
  const ticket posted = post(op, group, std::array{out, in});
  if (meanwhile) meanwhile();
  join(posted);
}

std::string transport::awaited() { return {}; }

bool sends_directly(const transport& link, const device_group& group, std::size_t bytes) {
  const int n = group.size();
  if (n <= 3) return true;
  if (link.is_near(group)) return n <= most_near_peers || bytes >= 1024;
  // Up to seven members have at most 2 ceil(log2 N) peers, and save the copies that passing data on takes.
  return n <= 7 && n * bytes > (128 << 10);
}

}  // namespace meshax::detail
