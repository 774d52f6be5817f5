#pragma once

#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// Finds out, by another way than a transport's own, that a process which a call needs has left. Any thread may use it.
class lookout {
 public:
  lookout() = default;
  lookout(const lookout&) = delete;
  lookout& operator=(const lookout&) = delete;
  virtual ~lookout() = default;

  /// Every member of the group notes the same calls.
  virtual void note_call(const device_group& group) = 0;

  /// Throws if a member has left without making a call that was noted here. Does not wait.
  virtual void check() = 0;
};

}  // namespace meshax::detail
