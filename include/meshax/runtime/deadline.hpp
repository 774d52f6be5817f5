#pragma once

// No wait is endless. Each has a deadline, and those for things that cannot wake a thread poll.

#include <chrono>
#include <string>
#include <string_view>

#include <meshax/core/error.hpp>
#include <meshax/core/function_ref.hpp>

namespace meshax::detail {

inline constexpr std::string_view deadline_advice = "; raise device_options::deadline if that is normal";

/// The end of one wait, which begins when this is made.
class deadline {
 public:
  using clock = std::chrono::steady_clock;

  explicit deadline(std::chrono::milliseconds allowed) : allowed_(allowed) {}

  clock::duration waited() const { return clock::now() - start_; }
  clock::time_point end() const { return start_ + allowed_; }
  bool passed() const { return clock::now() >= end(); }

  /// `waiting` is a phrase such as "waiting for device 3".
  MESHAX_INLINE std::string complaint(std::string_view waiting) const;

  /// Throws, with the parts of such a phrase.
  template <class... Parts>
  [[noreturn]] void expire(const Parts&... waiting) const {
    fail(complaint(concat(waiting...)), deadline_advice);
  }

  template <class... Parts>
  void check(const Parts&... waiting) const {
    if (passed()) expire(waiting...);
  }

 private:
  std::chrono::milliseconds allowed_;
  clock::time_point start_ = clock::now();
};

/// What a thread does between two polls: nothing at first, then it gives the core away, and once the wait is longer
/// than `awake` it sleeps, for longer as the wait goes on.
struct poll_pace {
  std::chrono::microseconds awake{5000};
  std::chrono::microseconds longest_sleep{50};

  MESHAX_INLINE void pause(deadline::clock::duration waited) const;
};

/// Called again and again during a wait. It throws to end the wait.
using watchdog = function_ref<void()>;

MESHAX_INLINE void poll_until(function_ref<bool()> done, watchdog watch, const poll_pace& pace = {});

/// For clean-up, which has nobody to throw to. Says whether `done` came true in time.
MESHAX_INLINE bool poll_for(std::chrono::milliseconds allowed, function_ref<bool()> done, const poll_pace& pace = {});

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/deadline.ipp>
#endif
