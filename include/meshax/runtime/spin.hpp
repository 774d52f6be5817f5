#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace meshax::detail {

inline void relax() {
#ifdef __x86_64__
  __asm__ __volatile__("pause");
#elif defined(__aarch64__)
  __asm__ __volatile__("yield");
#endif
}

/// Polls `ready` for about as long as a few sleeps and wake-ups would take, and says whether it came true. With more
/// threads than cores (`crowded`), it gives the core away between polls.
template <class Ready>
bool spin_until(bool crowded, const Ready& ready) {
  if (ready()) return true;
  // Most waits are over before a system call would be.
  for (int i = 0; i < (crowded ? 0 : 128); ++i) {
    relax();
    if (ready()) return true;
  }
  const int polls = crowded ? 1 : 32;
  const auto limit = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  // Among hundreds of threads, one turn of each outlasts the limit, and a sleep costs several turns.
  int turns = crowded ? 8 : 0;
  do {
    for (int i = 0; i < polls; ++i) {
      if (ready()) return true;
      relax();
    }
    std::this_thread::yield();
  } while (--turns > 0 || std::chrono::steady_clock::now() < limit);
  return false;
}

/// For sections of a few instructions, where sleeping on a mutex would cost far more than the wait.
class spin_lock {
 public:
  void lock() {
    for (int polls = 0; held_.exchange(true, std::memory_order_acquire); ++polls) {
      polls < 64 ? relax() : std::this_thread::yield();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace meshax::detail
