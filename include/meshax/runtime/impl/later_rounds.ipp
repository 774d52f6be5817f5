#pragma once

#include <utility>

#include <meshax/runtime/later_rounds.hpp>

namespace meshax::detail {

void later_rounds::defer(posts rest, bool with_stand_in) {
  if (with_stand_in && !thread_) thread_ = std::make_unique<progress_thread>([this] { return stand_in(); });
  const std::lock_guard lock(mutex_);
  any_ = true;
  rest_ = std::move(rest);
  if (!with_stand_in) return;
  modes_.emplace();
  thread_->wake();
}

void later_rounds::forget() noexcept {
  if (!any_) return;
  const std::lock_guard lock(mutex_);
  any_ = false;
  rest_ = nullptr;
  failure_ = nullptr;
  modes_.reset();
}

void later_rounds::make_rest() {
  if (is_stand_in()) return;  // It is in the middle of them.
  std::unique_lock lock(mutex_);
  const posts rest = std::move(rest_);
  const std::exception_ptr failure = failure_;
  forget();
  lock.unlock();
  if (failure) std::rethrow_exception(failure);
  rest(true);
}

bool later_rounds::stand_in() noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return true;
  if (!modes_) return false;
  is_stand_in() = true;
  modes_->adopt();
  try {
    if (!rest_(false)) return true;
  } catch (...) {
    failure_ = std::current_exception();
  }
  modes_.reset();
  return false;
}

}  // namespace meshax::detail
