#pragma once

#include <meshax/runtime/progress_thread.hpp>

namespace meshax::detail {

progress_thread::progress_thread(std::function<bool()> advance)
    : advance_(std::move(advance)), thread_([this] { run(); }) {}

progress_thread::~progress_thread() {
  stopping_ = true;
  wake();
  thread_.join();
}

void progress_thread::wake() {
  if (wanted_.exchange(true)) return;
  const std::lock_guard lock(mutex_);
  woken_.notify_one();
}

void progress_thread::run() {
  while (!stopping_) {
    {
      std::unique_lock lock(mutex_);
      woken_.wait(lock, [&] { return wanted_ || stopping_; });
    }
    std::this_thread::sleep_for(interval);
    wanted_ = false;
    if (advance_()) wanted_ = true;
  }
}

}  // namespace meshax::detail
