#pragma once

#include <meshax/backend/gpu/graph/postponed_cleanup.hpp>

namespace meshax::detail {

void postponed::resume(cudaStream_t alive) noexcept {
  postponed& all = instance();
  if (!all.any_.load()) return;
  std::list<task> due;  // They run as this is destroyed, after the lock.
  const std::lock_guard lock(all.mutex_);
  for (auto next = all.tasks_.begin(); next != all.tasks_.end();) {
    const auto each = next++;
    const cudaStream_t stream = each->stream.get();
    const bool exists = stream == alive || is_legacy(stream) || is_per_thread(stream);
    if (exists && each->graph.expired()) due.splice(due.end(), all.tasks_, each);
  }
  all.any_ = !all.tasks_.empty();
}

void postponed::add(task later) {
  postponed& all = instance();
  const std::lock_guard lock(all.mutex_);
  all.tasks_.push_back(std::move(later));
  all.any_ = true;
}

}  // namespace meshax::detail
