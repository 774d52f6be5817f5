#pragma once

#include <mutex>
#include <utility>

#include <meshax/core/move_trail.hpp>

namespace meshax::detail {

move_trail::stop::~stop() {
  // Recursion would overflow the stack on a long trail.
  while (next.use_count() == 1) next = std::shared_ptr<stop>(next->next);
}

std::shared_ptr<const move_trail::stop> move_trail::start() const {
  const std::lock_guard lock(starting());
  if (!stop_) {
    stop_ = std::make_shared<stop>();
    stop_->here = this;
  }
  return stop_;
}

const move_trail* move_trail::end_of(const stop* from) {
  while (from != nullptr && from->here == nullptr) from = from->next.get();
  return from != nullptr ? from->here : nullptr;
}

void move_trail::succeed(const move_trail& from) noexcept {
  if (from.stop_.use_count() == 1) return;  // Nothing follows it any more.
  stop_ = std::make_shared<stop>();
  stop_->here = this;
  from.stop_->next = stop_;
}

}  // namespace meshax::detail
