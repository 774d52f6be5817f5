#pragma once

#include <system_error>

#include <meshax/runtime/device_threads.hpp>

namespace meshax::detail {

device_threads::device_threads(int size, int first_id, std::chrono::milliseconds allowed)
    : members_(size), first_id_(first_id), deadline_(allowed), crowded_(size > usable_cores()) {
  try {
    for (int m = 1; m < size; ++m) workers_.emplace_back([this, m] { serve(m); });
  } catch (const std::system_error& cause) {
    stop();
    fail("cannot start a thread for each of ", size, " devices: ", cause.what());
  }
}

bool device_threads::inside_run() const {
  const auto self = std::this_thread::get_id();
  return caller_.load() == self || std::ranges::any_of(workers_, [&](auto& w) { return w.get_id() == self; });
}

run_failure device_threads::run(function_ref<void(int)> work) {
  require(!inside_run(), "a body cannot make a call that needs the whole mesh, such as shard_map or to_host of an ",
          "array; make it outside the body, or use the form that takes the device");
  const turn mine = wait_for_turn();
  caller_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  work_ = work;
  caller_modes_ = float_modes();
  caller_core_ = current_core();
  aborted_.store(false, std::memory_order_relaxed);
  finished_.store(0, std::memory_order_relaxed);
  start_round();
  perform(0);
  const auto all_finished = [&] { return finished_.load() == size(); };
  if (!spin_until(crowded_, all_finished)) {
    std::unique_lock lock(mutex_);
    caller_asleep_ = true;
    round_over_.wait(lock, all_finished);
    caller_asleep_ = false;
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

void device_threads::nudge(int m) {
  if (!members_[m].asleep.load()) return;
  const std::lock_guard lock(mutex_);
  wake(members_[m]);
}

void device_threads::wait_for_signal(int m, std::uint32_t seen, description waiting_for) {
  wait_until(m, [&] { return signals(m) != seen; }, waiting_for);
}

void device_threads::meet(int m, std::span<const int> ids, description waiting_for) {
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

bool device_threads::part(int m, std::span<const int> ids, bool failed) {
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

void device_threads::abort(int m) {
  const std::lock_guard lock(mutex_);
  abort_locked(m);
}

device_threads::turn device_threads::wait_for_turn() {
  turn mine(turn_, std::try_to_lock);
  while (!mine) {
    const deadline limit(deadline_);
    // ThreadSanitizer does not see a lock that is timed by the steady clock.
    if (!mine.try_lock_until(std::chrono::system_clock::now() + deadline_) && capturing_.load())
      limit.expire("waiting for another thread to finish capturing a graph on these devices");
  }
  return mine;
}

void device_threads::start_round() {
  round_.fetch_add(1);
  if (parked_.load() == 0) return;
  const std::lock_guard lock(mutex_);
  round_begun_.notify_all();
}

void device_threads::stop() {
  stopping_ = true;
  start_round();
  for (std::thread& worker : workers_) worker.join();
}

void device_threads::serve(int m) {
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
    caller_modes_.adopt();
    perform(m);
  }
}

void device_threads::perform(int m) {
  try {
    work_(m);
  } catch (const run_aborted&) {
    abort(m);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    record(m, std::current_exception());
  }
  // Whoever goes to sleep says so before reading finished_, so one of the two sees the other.
  const bool last = finished_.fetch_add(1) + 1 == size();
  if (last ? !caller_asleep_.load() : sleepers_.load() == 0) return;
  const std::lock_guard lock(mutex_);
  if (last) {
    round_over_.notify_one();
  } else {
    detect_deadlock();
  }
}

void device_threads::sleep(std::unique_lock<std::mutex>& lock, member& self, function_ref<bool()> ready,
                           description waiting_for) {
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

device_threads::member& device_threads::arrive(int m, std::span<const int> ids, bool failed) {
  member& self = members_[m];
  self.meeting_with = ids;
  self.meeting_failed = failed;
  self.meeting = true;
  bool any_failed = false;
  for (const int id : ids) {
    const member& other = members_[id];
    if (!other.meeting.load()) return self;
    if (other.meeting_with.data() != ids.data() && !std::ranges::equal(other.meeting_with, ids)) return self;
    any_failed = any_failed || other.meeting_failed;
  }
  for (const int id : ids) {
    members_[id].meeting_failed = any_failed;
    members_[id].meeting = false;
    wake(members_[id]);
  }
  return self;
}

void device_threads::detect_deadlock() {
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

void device_threads::abort_locked(int m) {
  if (aborted_.exchange(true)) return;
  aborted_by_ = m;
  for (member& other : members_) wake(other);
}

}  // namespace meshax::detail
