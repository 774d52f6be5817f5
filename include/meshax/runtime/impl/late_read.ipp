#pragma once

#include <algorithm>
#include <exception>

#include <meshax/runtime/late_read.hpp>

namespace meshax::detail {

void late_reads::deliver_after(device_backend& backend, function_ref<void()> wait) {
  if (delivering_) return wait();  // A read that has found a fault may fetch the details.
  const std::size_t count = std::min(waiting_.size(), device_backend::preview_slots);
  for (std::size_t i = 0; i < count; ++i) {
    if (const auto read = waiting_[i].read.lock()) waiting_[i].value = backend.preview(i, read->source());
  }
  wait();
  std::exception_ptr failure;
  delivering_ = true;
  for (std::size_t i = 0; i < count; ++i) {
    try {
      if (const auto read = waiting_[i].read.lock()) read->deliver(waiting_[i].value);
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  delivering_ = false;
  waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<std::ptrdiff_t>(count));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace meshax::detail
