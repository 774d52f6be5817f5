#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/element_types.hpp>
#include <meshax/core/error.hpp>
#include <meshax/core/function_ref.hpp>
#include <meshax/core/mesh_shape.hpp>
#include <meshax/core/shape.hpp>
#include <meshax/runtime/device_group.hpp>
#include <meshax/runtime/stream_timer.hpp>

namespace meshax::detail {

/// What a device believes that it is doing. Both ends of a transfer must believe the same. The texts are static.
struct operation {
  std::string_view name{};
  std::string_view type{};
  std::optional<dims> shape{};
  std::uint64_t arguments = 0;  // a fingerprint of whatever else must agree
  std::string_view advice{};    // for devices that agree on the name, type and shape, but not on the rest

  /// Of all the above but the advice, and equal in every process.
  MESHAX_INLINE std::uint64_t fingerprint() const;

  friend bool operator==(const operation&, const operation&) = default;
};

MESHAX_INLINE std::string to_string(const operation& op);

/// Host code that takes the place of a receive's copy, so that threads hand data over without one. It gets the
/// transfer's cookie and the sender's bytes, runs on either device's thread, and does not throw.
using sink = function_ref<void(index_t, const std::byte*)>;

struct transfer {
  int peer = 0;  // a device id, never the caller's own
  bool sends = false;
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  sink land{};
  index_t cookie = 0;
  bool at_most = false;  // a receive that takes a shorter send too; see transport::most_open_ended
};

inline transfer send_to(int peer, const std::byte* data, std::size_t bytes) {
  return {peer, true, const_cast<std::byte*>(data), bytes};
}
inline transfer receive_from(int peer, std::byte* data, std::size_t bytes) { return {peer, false, data, bytes}; }

/// For CPU devices only.
inline transfer receive_from(int peer, sink land, index_t cookie, std::size_t bytes) {
  return {peer, false, nullptr, bytes, land, cookie};
}

/// The transfers of exchange_on_host, but for the caller's own record.
MESHAX_INLINE std::vector<transfer> record_transfers(const device_group& group, std::span<const std::byte> mine,
                                                     std::span<std::byte> all);

MESHAX_INLINE void copy_own_record(const device_group& group, std::span<const std::byte> mine,
                                   std::span<std::byte> all);

/// A collective that a transport may have a faster way to do than by sends and receives.
struct native_collective {
  enum class kind { all_reduce, reduce_scatter, all_gather, broadcast };
  enum class reduction { sum, min, max };

  kind what = kind::all_reduce;
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::size_t count = 0;                            // elements of the smaller of the two buffers
  data_type type = find_data_type<std::uint8_t>();  // never complex; not `known` if the transport must decline
  reduction how = reduction::sum;
  int root = 0;
};

/// Counts a device's posts from 1. Zero stands for nothing to wait for.
using ticket = std::uint64_t;

/// One device's link to the others. It owns the communication stream, and only that device's thread calls it, or
/// one that stands in for it.
class transport {
 public:
  transport() = default;
  transport(const transport&) = delete;
  transport& operator=(const transport&) = delete;
  virtual ~transport() = default;

  /// Says that the next post is the first of its operation.
  virtual void begin_call() {}

  /// Starts transfers that progress together, after the compute stream's work so far. Every member of `group` calls
  /// it, with or without transfers. Between two devices, sends and receives pair up in order.
  virtual ticket post(const operation& op, const device_group& group, std::span<const transfer> transfers) = 0;

  /// Like post. Every member gets nothing back if the transport has no such collective.
  virtual std::optional<ticket> post_native(const operation& /*op*/, const device_group& /*group*/,
                                            const native_collective& /*call*/) {
    return std::nullopt;
  }

  /// Orders the compute stream after that post and all earlier ones.
  virtual void join(ticket posted) = 0;

  /// For CPUs: whether another thread may post and join in place of the device's. See later_rounds. Such a
  /// transport takes no native collective.
  virtual bool takes_stand_in() const { return false; }

  /// For such a thread: moves transfers along, without waiting, and says whether a join would return at once.
  virtual bool is_over(ticket /*posted*/) { return false; }

  /// Fills `all` with one record from each member. `mine` is one record for all of them, or one for each. Both are host
  /// memory. Blocks.
  virtual void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                std::span<std::byte> all) = 0;

  /// For CPUs: a post of one send and one receive with one peer, and its join. `meanwhile` may be empty, and does not
  /// throw.
  virtual MESHAX_INLINE void swap(const operation& op, const device_group& group, const transfer& out,
                                  const transfer& in, function_ref<void()> meanwhile);

  /// The most bytes of a receive that is `at_most`. Zero if the transport has none.
  virtual std::size_t most_open_ended() const { return 0; }

  /// Whether the members are on one machine and linked already, so that a message to each costs little. All of them
  /// get the same answer.
  virtual bool is_near(const device_group& /*group*/) const { return false; }

  /// Whether they are at least on one machine, where a ring's counts go straight to each peer, as its rows will.
  virtual bool is_on_one_node(const device_group& group) const { return is_near(group); }

  /// Makes it safe to free the buffers of every post so far, while an exception unwinds. The run then fails.
  virtual void abandon() noexcept = 0;

  /// A join need not wait to hear that a send which it has copied was received. This does, at the end of a body.
  virtual void confirm_sends() {}

  /// Throws if the link has failed, now or earlier.
  virtual void check_health() {}

  /// Whether a stream may have gone on past a failed transfer. Any thread may ask.
  virtual bool has_failed() const { return false; }

  /// Ends transfers that may never finish, for good.
  virtual void give_up(const std::string& /*reason*/) noexcept {}

  /// The oldest post that a stream still waits for, and its peers, for an error message. Empty if unknown.
  virtual MESHAX_INLINE std::string awaited();

  /// Null where the host's clock times everything.
  virtual std::unique_ptr<stream_timer> make_timer() { return nullptr; }
};

/// The most members of a near group that send each other small messages directly.
inline constexpr int most_near_peers = 64;

/// Whether each member should send its `bytes` straight to every other, rather than have them passed on in rounds.
MESHAX_INLINE bool sends_directly(const transport& link, const device_group& group, std::size_t bytes);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/transport.ipp>
#endif
