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
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <meshax/core/error.hpp>
#include <meshax/core/function_ref.hpp>
#include <meshax/runtime/cores.hpp>
#include <meshax/runtime/deadline.hpp>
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

  device_threads(int size, int first_id, std::chrono::milliseconds allowed)
      : members_(size), first_id_(first_id), deadline_(allowed), crowded_(size > usable_cores()) {
    try {
      for (int m = 1; m < size; ++m) workers_.emplace_back([this, m] { serve(m); });
    } catch (const std::system_error& cause) {
      stop();
      fail("cannot start a thread for each of ", size, " devices: ", cause.what());
    }
  }
  device_threads(const device_threads&) = delete;
  device_threads& operator=(const device_threads&) = delete;
  ~device_threads() { stop(); }

  int size() const { return static_cast<int>(members_.size()); }

  bool inside_run() const {
    const auto self = std::this_thread::get_id();
    return caller_.load() == self || std::ranges::any_of(workers_, [&](auto& w) { return w.get_id() == self; });
  }

  /// Keeps other threads' runs out, while the holder may go on making its own. A body has the turn already.
  turn take_turn() {
    if (inside_run()) return {};
    return wait_for_turn();
  }

  /// Calls `work(member)` on every member's thread, waits for all, and returns the first failure. Callers take turns.
  run_failure run(function_ref<void(int)> work) {
    require(!inside_run(), "a body cannot make a call that needs the whole mesh, such as shard_map or to_host of an ",
            "array; make it outside the body, or use the form that takes the device");
    const turn mine = wait_for_turn();
    caller_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    work_ = work;
    caller_core_ = current_core();
    aborted_.store(false, std::memory_order_relaxed);
    finished_.store(0, std::memory_order_relaxed);
    start_round();
    perform(0);
    const auto all_finished = [&] { return finished_.load() == size(); };
    if (!spin_until(crowded_, all_finished)) {
      std::unique_lock lock(mutex_);
      round_over_.wait(lock, all_finished);
    }
    caller_.store({}, std::memory_order_relaxed);
    if (!aborted_.load()) return {};
    if (after_abort_) after_abort_();
    const std::lock_guard lock(mutex_);
    if (!failure_.cause) {
      failure_ = {aborted_by_, std::make_exception_ptr(error(
                                   "meshax: the body left a collective unfinished, or caught its error and went on"))};
    }
    return std::exchange(failure_, {});
  }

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
  void nudge(int m) {
    if (!members_[m].asleep.load()) return;
    const std::lock_guard lock(mutex_);
    wake(members_[m]);
  }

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
  void wait_for_signal(int m, std::uint32_t seen, description waiting_for) {
    wait_until(m, [&] { return signals(m) != seen; }, waiting_for);
  }

  /// A barrier for the members `ids`, which all of them pass or none does.
  void meet(int m, std::span<const int> ids, description waiting_for) {
    std::unique_lock lock(mutex_);
    if (aborted_.load()) throw run_aborted{};
    member& self = arrive(m, ids, false);
    const auto ready = [&] { return !self.meeting.load() || aborted_.load(); };
    lock.unlock();
    spin_until(crowded_, ready);
    lock.lock();
    try {
      sleep(lock, self, ready, waiting_for);
    } catch (...) {
      self.meeting = false;
      throw;
    }
    if (self.meeting.exchange(false)) throw run_aborted{};
  }

  /// The barrier that closes what meet opened. Every member comes, so nothing interrupts it. Says if any had failed.
  bool part(int m, std::span<const int> ids, bool failed) {
    std::unique_lock lock(mutex_);
    member& self = arrive(m, ids, failed);
    const auto ready = [&] { return !self.meeting.load(); };
    lock.unlock();
    if (!spin_until(crowded_, ready)) {
      lock.lock();
      self.wakeup.wait(lock, ready);
    }
    return self.meeting_failed;
  }

  /// Ends every member's waits, for the rest of this run.
  void abort(int m) {
    const std::lock_guard lock(mutex_);
    abort_locked(m);
  }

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

  turn wait_for_turn() {
    turn mine(turn_, std::try_to_lock);
    while (!mine) {
      const deadline limit(deadline_);
      // ThreadSanitizer does not see a lock that is timed by the steady clock.
      if (!mine.try_lock_until(std::chrono::system_clock::now() + deadline_) && capturing_.load())
        limit.expire("waiting for another thread to finish capturing a graph on these devices");
    }
    return mine;
  }

  void start_round() {
    round_.fetch_add(1);
    if (parked_.load() == 0) return;
    const std::lock_guard lock(mutex_);
    round_begun_.notify_all();
  }

  void stop() {
    stopping_ = true;
    start_round();
    for (std::thread& worker : workers_) worker.join();
  }

  void serve(int m) {
    for (std::uint64_t done = 0;; ++done) {
      const auto begun = [&] { return round_.load() != done; };
      if (!spin_until(crowded_, begun)) {
        std::unique_lock lock(mutex_);
        ++parked_;
        round_begun_.wait(lock, begun);
        --parked_;
      }
      if (stopping_) return;
      // Linux often wakes a thread on its waker's core, and leaves both there for many milliseconds.
      if (!crowded_) leave_core(caller_core_);
      perform(m);
    }
  }

  void perform(int m) {
    try {
      work_(m);
    } catch (const run_aborted&) {
      abort(m);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      record(m, std::current_exception());
    }
    // Spinning on the lock keeps two members that finish together from putting each other to sleep.
    if (!spin_until(crowded_, [&] { return mutex_.try_lock(); })) mutex_.lock();
    const std::lock_guard lock(mutex_, std::adopt_lock);
    if (finished_.fetch_add(1) + 1 == size()) {
      round_over_.notify_one();
    } else {
      detect_deadlock();
    }
  }

  // The rest runs under mutex_.

  void sleep(std::unique_lock<std::mutex>& lock, member& self, function_ref<bool()> ready, description waiting_for) {
    const deadline limit(deadline_);
    while (!ready()) {
      self.waiting_for = waiting_for;
      self.asleep = true;
      ++sleepers_;
      if (ready()) return wake(self);
      detect_deadlock();
      if (self.wakeup.wait_until(lock, limit.end(), [&] { return !self.asleep.load(); })) continue;
      wake(self);
      limit.expire(waiting_for());
    }
  }

  void wake(member& other) {
    if (other.asleep.exchange(false)) --sleepers_;
    other.wakeup.notify_one();
  }

  member& arrive(int m, std::span<const int> ids, bool failed) {
    member& self = members_[m];
    self.meeting_with = ids;
    self.meeting_failed = failed;
    self.meeting = true;
    bool any_failed = false;
    for (const int id : ids) {
      const member& other = members_[id];
      if (!other.meeting.load() || !std::ranges::equal(other.meeting_with, ids)) return self;
      any_failed = any_failed || other.meeting_failed;
    }
    for (const int id : ids) {
      members_[id].meeting_failed = any_failed;
      members_[id].meeting = false;
      wake(members_[id]);
    }
    return self;
  }

  void detect_deadlock() {
    if (sleepers_ == 0 || sleepers_ + finished_.load() < size() || aborted_.load()) return;
    constexpr int most_listed = 8;
    std::string text = "meshax: deadlock; every device must make the same collective calls in the same order:";
    int waiting = 0;
    int gone = 0;
    int first = -1;
    for (int m = 0; m < size(); ++m) {
      const bool asleep = members_[m].asleep.load();
      if (asleep && first < 0) first = m;
      if (++(asleep ? waiting : gone) > most_listed) continue;
      text += concat("\n  device ", first_id_ + m, asleep ? " is " + members_[m].waiting_for() : " has left the body");
    }
    record(first, std::make_exception_ptr(error(text)));
  }

  void record(int m, std::exception_ptr cause) {
    if (!failure_.cause) failure_ = {m, std::move(cause)};
    abort_locked(m);
  }

  void abort_locked(int m) {
    if (aborted_.exchange(true)) return;
    aborted_by_ = m;
    for (member& other : members_) wake(other);
  }

  std::vector<member> members_;
  const int first_id_;
  const std::chrono::milliseconds deadline_;
  const bool crowded_;
  std::vector<std::thread> workers_;
  std::function<void()> after_abort_;
  std::recursive_timed_mutex turn_;
  std::atomic<bool> capturing_ = false;
  std::atomic<std::thread::id> caller_;

  alignas(128) std::atomic<std::uint64_t> round_ = 0;
  function_ref<void(int)> work_;
  int caller_core_ = -1;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> aborted_ = false;
  std::atomic<int> parked_ = 0;

  alignas(128) std::mutex mutex_;
  std::atomic<int> finished_ = 0;
  int sleepers_ = 0;
  int aborted_by_ = -1;
  run_failure failure_;
  std::condition_variable round_begun_;
  std::condition_variable round_over_;
};

}  // namespace meshax::detail
