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
  std::int32_t room = 0;        // the keys that the sender's tables can surely take; see announce_room
  std::int32_t misplaced = 0;   // nonzero if the sender was told to send `key` to `owner`, which is out of range
  index_t key = 0;
  index_t owner = 0;
  std::uint64_t ring = 0;         // tells apart rings whose arguments are equal
  std::uint64_t partitioner = 0;  // see partitioner_token
};

/// Writes a header for each position on the ring: `common`, with the counts filled in.
MESHAX_INLINE void write_count_headers(count_header* headers, const device_group& group, count_header common,
                                       function_ref<index_t(int)> count_for);

/// One device's headers after an exchange, in host memory.
class ring_counts {
 public:
  explicit ring_counts(const device_group& group)
      : size_(group.size()), me_(group.me), headers_(2 * group.members.size()) {}

  const count_header& to(int peer) const { return headers_[peer]; }
  const count_header& from(int peer) const { return peer == me_ ? to(peer) : headers_[size_ + peer]; }

  /// The largest count between any two devices of the ring.
  MESHAX_INLINE index_t largest() const;

  /// The first position whose arguments differ from this device's.
  MESHAX_INLINE std::optional<int> disagreeing() const;

  /// One to each position, then one from each.
  count_header* headers() { return headers_.data(); }
  std::size_t bytes_one_way() const { return size_ * sizeof(count_header); }

 private:
  int size_;
  int me_;
  std::vector<count_header> headers_;
};

/// For counts on the host. Collective; blocks.
MESHAX_INLINE ring_counts exchange_counts(device_context& device, const operation& op, const device_group& group,
                                          std::uint64_t arguments, function_ref<index_t(int)> count_for);

/// Headers that are written and swapped in device memory, so that the host reads back once.
struct device_counts {
  device_counts(const device_context& device, const device_group& group)
      : on_host(group), on_device(device.backend(), 2 * on_host.bytes_one_way()), relay(device.backend()) {}

  count_header* outgoing() const { return on_device.as<count_header>(); }

  ring_counts on_host;
  buffer on_device;
  buffer relay;  // for headers that are passed on in rounds
};

/// For counts on the device: several sets at once, which within a machine is one post. It fills the `on_host` of each
/// `set_at(s)` that is not null, and allocates nothing once `transfers` has grown. Collective; blocks.
MESHAX_INLINE void exchange_counts(device_context& device, const operation& op, const device_group& group, index_t sets,
                                   function_ref<device_counts*(index_t)> set_at, std::vector<transfer>& transfers);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/ring/impl/counts.ipp>
#endif
