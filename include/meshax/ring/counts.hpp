#pragma once

// The exchange of counts that comes before every ragged transfer. The counts start on the host or, if kernels make
// them, on the device.

#include <cstdint>
#include <optional>
#include <vector>

#include <meshax/core/function_ref.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/device_context.hpp>
#include <meshax/runtime/exchange.hpp>

namespace meshax::detail {

/// What a device tells one peer.
struct alignas(16) count_header {
  index_t count = 0;            // for that peer
  index_t largest = 0;          // the most that the sender has for any other device
  std::uint64_t arguments = 0;  // a fingerprint of what must agree
  index_t misplaced = 0;        // nonzero if the sender was told to send `key` to `owner`, which is out of range
  index_t key = 0;
  index_t owner = 0;
};

/// Writes a header for each position on the ring: `common`, with the counts filled in.
inline void write_count_headers(count_header* headers, const device_group& group, count_header common,
                                function_ref<index_t(int)> count_for) {
  for (int i = 0; i < group.size(); ++i) {
    if (i != group.me) common.largest = greater(common.largest, count_for(i));
  }
  for (int i = 0; i < group.size(); ++i) {
    common.count = count_for(i);
    headers[i] = common;
  }
}

/// One device's headers after an exchange, in host memory.
class ring_counts {
 public:
  explicit ring_counts(const device_group& group)
      : size_(group.size()), me_(group.me), headers_(2 * group.members.size()) {}

  const count_header& to(int peer) const { return headers_[peer]; }
  const count_header& from(int peer) const { return peer == me_ ? to(peer) : headers_[size_ + peer]; }

  /// The largest count between any two devices of the ring.
  index_t largest() const {
    index_t most = 0;
    for (int i = 0; i < size_; ++i) most = greater(most, from(i).largest);
    return most;
  }

  /// The first position whose arguments differ from this device's.
  std::optional<int> disagreeing() const {
    for (int i = 0; i < size_; ++i) {
      if (from(i).arguments != to(i).arguments) return i;
    }
    return std::nullopt;
  }

  /// One to each position, then one from each.
  count_header* headers() { return headers_.data(); }
  std::size_t bytes_one_way() const { return size_ * sizeof(count_header); }

 private:
  int size_;
  int me_;
  std::vector<count_header> headers_;
};

/// For counts on the host. Collective; blocks.
inline ring_counts exchange_counts(device_context& device, const operation& op, const device_group& group,
                                   std::uint64_t arguments, function_ref<index_t(int)> count_for) {
  ring_counts counts(group);
  write_count_headers(counts.headers(), group, {.arguments = arguments}, count_for);
  std::byte* mine = as_bytes(counts.headers());
  const std::size_t bytes = counts.bytes_one_way();
  device.link().exchange_on_host(op, group, {mine, bytes}, {mine + bytes, bytes});
  return counts;
}

/// Headers that are written and swapped in device memory, so that the host reads back once.
struct device_counts {
  device_counts(const device_context& device, const device_group& group)
      : on_host(group), on_device(device.backend(), 2 * on_host.bytes_one_way()) {}

  count_header* outgoing() const { return on_device.as<count_header>(); }

  ring_counts on_host;
  buffer on_device;
};

/// For counts on the device: several sets in one post. It fills the `on_host` of each `set_at(s)` that is not null, and
/// allocates nothing once `transfers` has grown. Collective; blocks.
inline void exchange_counts(device_context& device, const operation& op, const device_group& group, index_t sets,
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
