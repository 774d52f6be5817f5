#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// Moves transfers along at short intervals while the device computes. It sleeps in between, so it needs no core of its
/// own.
class progress_thread {
 public:
  /// `advance()` says whether anything is still in flight.
  explicit MESHAX_INLINE progress_thread(std::function<bool()> advance);
  progress_thread(const progress_thread&) = delete;
  progress_thread& operator=(const progress_thread&) = delete;

  MESHAX_INLINE ~progress_thread();
  MESHAX_INLINE void wake();

 private:
  // Each look interrupts the functor, and socket buffers hold more than this much of a fast link.
  static constexpr std::chrono::microseconds interval{1000};

  MESHAX_INLINE void run();

  std::function<bool()> advance_;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<bool> wanted_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/progress_thread.ipp>
#endif
