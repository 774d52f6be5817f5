#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <meshax/core/error.hpp>
#include <meshax/core/function_ref.hpp>
#include <meshax/runtime/cores.hpp>
#include <meshax/runtime/deadline.hpp>
#include <meshax/runtime/float_modes.hpp>
#include <meshax/runtime/spin.hpp>

namespace meshax::detail {

/// Ends a device's wait after another device has failed. It never reaches the caller.
struct run_aborted {};

struct run_failure {
  int member = -1;
  std::exception_ptr cause;
};

/// One persistent thread for each of a process's devices; the caller's own thread serves the first. Members wait for
/// each other only through this class, so it knows exactly when none of them can go on.
class device_threads {
 public:
  using description = function_ref<std::string()>;
  using turn = std::unique_lock<std::recursive_timed_mutex>;

  MESHAX_INLINE device_threads(int size, int first_id, std::chrono::milliseconds allowed);
  device_threads(const device_threads&) = delete;
  device_threads& operator=(const device_threads&) = delete;
  ~device_threads() { stop(); }

  int size() const { return static_cast<int>(members_.size()); }

  MESHAX_INLINE bool inside_run() const;

  /// Keeps other threads' runs out, while the holder may go on making its own. A body has the turn already.
  turn take_turn() {
    if (inside_run()) return {};
    return wait_for_turn();
  }

  /// Calls `work(member)` on every member's thread, waits for all, and returns the first failure. Callers take turns.
  /// Every member has the caller's floating-point modes, so that equal work gives equal bits.
  MESHAX_INLINE run_failure run(function_ref<void(int)> work);

  /// Says whether the turn is held for a graph's capture. That never takes long, so others wait only until the
  /// deadline.
  void set_capturing(bool capturing) { capturing_ = capturing; }

  /// `hook` is called after each run that fails, while no member runs.
  void after_abort(std::function<void()> hook) { after_abort_ = std::move(hook); }

  /// Read this before looking for work, and pass it to wait_for_signal, so that no signal is missed.
  std::uint32_t signals(int m) const { return members_[m].signals.load(); }

  void signal(int m) {
    members_[m].signals.fetch_add(1);
    nudge(m);
  }

  /// Call it after a sequentially consistent store that the member may be waiting for.
  MESHAX_INLINE void nudge(int m);

  /// Waits until `done()`, which only reads. Throws when the run is aborted, deadlocked or past its deadline.
  template <class Done>
  void wait_until(int m, const Done& done, description waiting_for) {
    bool came = false;
    const auto ready = [&] { return (came = done()) || aborted_.load(); };
    if (!spin_until(crowded_, ready)) {
      std::unique_lock lock(mutex_);
      sleep(lock, members_[m], ready, waiting_for);
    }
    if (!came) throw run_aborted{};
  }

  /// The same for a signal after `seen`.
  MESHAX_INLINE void wait_for_signal(int m, std::uint32_t seen, description waiting_for);

  /// A barrier for the members `ids`, which all of them pass or none does.
  MESHAX_INLINE void meet(int m, std::span<const int> ids, description waiting_for);

  /// The barrier that closes what meet opened. Every member comes, so nothing interrupts it. Says if any had failed.
  MESHAX_INLINE bool part(int m, std::span<const int> ids, bool failed);

  /// Ends every member's waits, for the rest of this run.
  MESHAX_INLINE void abort(int m);

 private:
  struct alignas(128) member {
    std::atomic<std::uint32_t> signals = 0;
    std::atomic<bool> asleep = false;
    std::atomic<bool> meeting = false;
    bool meeting_failed = false;
    std::span<const int> meeting_with;
    description waiting_for;
    std::condition_variable wakeup;
  };

  MESHAX_INLINE turn wait_for_turn();
  MESHAX_INLINE void start_round();
  MESHAX_INLINE void stop();
  MESHAX_INLINE void serve(int m);
  MESHAX_INLINE void perform(int m);

  // The rest runs under mutex_.

  MESHAX_INLINE void sleep(std::unique_lock<std::mutex>& lock, member& self, function_ref<bool()> ready,
                           description waiting_for);

  void wake(member& other) {
    if (other.asleep.exchange(false)) --sleepers_;
    other.wakeup.notify_one();
  }

  MESHAX_INLINE member& arrive(int m, std::span<const int> ids, bool failed);
  MESHAX_INLINE void detect_deadlock();

  void record(int m, std::exception_ptr cause) {
    if (!failure_.cause) failure_ = {m, std::move(cause)};
    abort_locked(m);
  }

  MESHAX_INLINE void abort_locked(int m);

  std::vector<member> members_;
  const int first_id_;
  const std::chrono::milliseconds deadline_;
  const bool crowded_;
  std::vector<std::thread> workers_;
  std::function<void()> after_abort_;

  alignas(128) std::recursive_timed_mutex turn_;
  std::atomic<bool> capturing_ = false;
  std::atomic<std::thread::id> caller_;

  alignas(128) std::atomic<std::uint64_t> round_ = 0;
  function_ref<void(int)> work_;
  float_modes caller_modes_;
  int caller_core_ = -1;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> aborted_ = false;
  std::atomic<int> parked_ = 0;

  alignas(128) std::mutex mutex_;
  std::atomic<int> finished_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> caller_asleep_ = false;
  int aborted_by_ = -1;
  run_failure failure_;
  std::condition_variable round_begun_;
  std::condition_variable round_over_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/device_threads.ipp>
#endif
