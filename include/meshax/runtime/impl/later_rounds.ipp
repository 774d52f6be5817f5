#pragma once

#include <utility>

#include <meshax/runtime/later_rounds.hpp>

namespace meshax::detail {

std::uint64_t later_rounds::defer(posts rest, bool with_stand_in) {
  if (with_stand_in && !thread_) thread_ = std::make_unique<progress_thread>([this] { return stand_in(); });
  const std::lock_guard lock(mutex_);
  queue_.push_back({++places_, std::move(rest)});
  any_ = true;
  if (with_stand_in) {
    modes_.emplace();
    thread_->wake();
  }
  return places_;
}

void later_rounds::forget() noexcept {
  if (!any_) return;
  const std::lock_guard lock(mutex_);
  any_ = false;
  queue_.clear();
  modes_.reset();
}

void later_rounds::make_rest(std::uint64_t place) {
  const std::lock_guard lock(mutex_);
  if (advancing_) return;  // This post is one of them.
  advance(place);
  if (queue_.empty()) forget();
}

void later_rounds::advance(std::uint64_t waiting_until) {
  advancing_ = true;
  try {
    while (!queue_.empty() && queue_.front().rest(queue_.front().place <= waiting_until)) queue_.pop_front();
  } catch (...) {
    advancing_ = false;
    throw;
  }
  advancing_ = false;
}

bool later_rounds::stand_in() noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return true;
  if (!modes_) return false;
  is_stand_in() = true;
  modes_->adopt();
  try {
    advance(0);
  } catch (...) {
    return false;  // The device's thread will get it too.
  }
  return !queue_.empty();
}

}  // namespace meshax::detail
