#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

/// A CPU device's thread is its compute stream, so it has no host lane.
enum class lane { host, compute, communication };

inline std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Tells when a GPU's streams pass given points, and shows ranges to the vendor's profiler.
class stream_timer {
 public:
  virtual ~stream_timer() = default;

  /// Enqueues a mark. It cannot throw, since scopes end in destructors: a failure comes out in `times`.
  virtual std::int64_t mark(lane stream) noexcept = 0;

  /// When each mark so far was passed, on the scale of now_ns. Blocks.
  virtual std::vector<std::int64_t> times(watchdog watch) = 0;

  virtual void push_range(const std::string& name) noexcept = 0;
  virtual void pop_range() noexcept = 0;
};

}  // namespace meshax::detail
