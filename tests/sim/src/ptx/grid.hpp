#pragma once

// One run of a kernel. A few blocks are resident at a time, and their warps take short turns in a seeded order.

#include <random>

#include "block.hpp"

namespace sim::ptx {

struct launch {
  function* kernel = nullptr;
  dim3 blocks, threads;
  std::size_t shared_bytes = 0;
  std::vector<std::byte> parameters;
  bool cooperative = false;
};

class grid {
 public:
  grid(const launch& launched, const detail::operation& op);
  grid(const grid&) = delete;
  grid& operator=(const grid&) = delete;
  ~grid();

  /// Runs until the kernel has ended, or until it only waits for other work to change some memory.
  detail::progress advance();

  const launch& launched() const { return launch_; }
  const detail::operation& op() const { return op_; }
  /// Of the launch, since the reset.
  word number() const { return number_; }
  int block_threads() const { return static_cast<int>(launch_.threads.x * launch_.threads.y * launch_.threads.z); }
  grid_memory& memory() { return memory_; }
  const memory_range& parameters() const { return parameter_range_; }
  /// The memory through which a cooperative launch synchronises its blocks; zero for another launch.
  word workspace() const { return workspace_ ? reinterpret_cast<word>(workspace_->address) : 0; }
  unsigned random(std::size_t below) { return static_cast<unsigned>(random_() % below); }

  const call_frame& first_frame() const { return first_frame_; }
  const call_frame& frame_of(const call_frame& caller, const instruction& call, function& callee);

  /// Reports the first race of the launch, which then goes on.
  void race(const warp& w, int lane, const std::string& rival);
  void note_progress() {
    idleness_ = 0;
    progressed_ = true;
  }
  /// A thread has changed memory, which a spinning one may do too.
  void note_change() { progressed_ = changed_ = true; }
  void note_spin() { idleness_ += std::exchange(changed_, false) ? 1 : idle_spin; }

 private:
  static constexpr unsigned idle_spin = 64;
  /// After so much spinning another block starts, and after so much more the launch lets other work run.
  static constexpr unsigned idleness_for_new_block = 64 * idle_spin;
  static constexpr unsigned idleness_for_pause = 4096 * idle_spin;

  word next_block();
  void take_turn();
  void retire_if_stopped(std::size_t resident);
  void report(std::string_view kind, const instruction& i, const warp& w, int lane, const std::string& details) const;
  void fail(const fault& f, const instruction& i, const warp& w);

  launch launch_;
  const detail::operation& op_;
  word number_;
  std::minstd_rand random_;
  grid_memory memory_;
  memory_range parameter_range_;
  std::shared_ptr<detail::allocation> workspace_;
  call_frame first_frame_;
  std::map<std::tuple<const call_frame*, const instruction*, const function*>, call_frame> frames_;

  std::vector<bool> started_;
  word unstarted_ = 0, cursor_ = 0, stride_ = 1;
  std::vector<std::unique_ptr<block>> resident_;
  std::size_t room_;

  unsigned idleness_ = 0;
  bool progressed_ = false, changed_ = false, raced_ = false, failed_ = false;
};

}  // namespace sim::ptx
