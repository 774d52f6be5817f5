#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// Counts a device's messages with one peer.
struct message_counts {
  std::uint64_t sends = 0;
  std::uint64_t receives = 0;

  std::uint64_t& of(bool sending) { return sending ? sends : receives; }
  std::uint64_t of(bool sending) const { return sending ? sends : receives; }
};

struct awaited_message {
  operation op;
  int peer = 0;
  bool sends = false;
  std::uint64_t sequence = 0;  // among those with that peer, in that direction

  friend bool operator==(const awaited_message&, const awaited_message&) = default;
};

/// A device that starts no more messages until one has come. That holds however long ago it was so, which is why
/// standings that form a circle prove that their devices wait for ever.
struct standing {
  awaited_message awaited;
  std::map<int, message_counts> started;  // by peer
};

/// Finds out, by another way than a transport's own, that a process which a call needs has left, or waits for this one
/// in turn. Any thread may use it.
class lookout {
 public:
  lookout() = default;
  lookout(const lookout&) = delete;
  lookout& operator=(const lookout&) = delete;
  virtual ~lookout() = default;

  /// Every member of the group notes the same calls.
  virtual void note_call(const device_group& group) = 0;

  /// Throws if a member has left without making a call that was noted here, or if the device waits in a circle. Does
  /// not wait.
  virtual void check(function_ref<std::optional<standing>()> where) = 0;
};

}  // namespace meshax::detail
