#pragma once

// Clean-up that needs a stream of the caller's while that stream is being captured. Nothing can be ordered after the
// stream's earlier work until the capture ends, and the graph may use the memory until it is gone.

#include <cuda_runtime.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include <meshax/backend/gpu/caller_stream.hpp>
#include <meshax/backend/gpu/graph/capture.hpp>

namespace meshax::detail {

/// The process's postponed clean-up. Any thread may use it.
class postponed {
 public:
  /// Calls `f(stream)` with GPU `ordinal` current: now if no capture is in the way, and otherwise in a later `resume`.
  template <class F>
  static void when_uncaptured(int ordinal, const caller_stream& stream, F f) noexcept {
    const beside_captures beside;
    try {
      const current_gpu scope(ordinal);
      const capture obstacle = obstacle_on(stream.get());
      if (!obstacle) {
        f(stream.get());
        return resume(stream.get());
      }
      graph_life life = give_to_graph(obstacle, std::make_shared<char>());
      add({stream, std::move(life), {nullptr, [ordinal, stream, f = std::move(f)](const void* /*nothing*/) mutable {
                                       when_uncaptured(ordinal, stream, std::move(f));
                                     }}});
    } catch (const error&) {
      return;  // CUDA has failed, and there is no safe time.
    }
  }

  /// Retries what waits for `alive` or for a default stream. The caller may have destroyed any other stream by now.
  /// Call it with no lock held.
  static void resume(cudaStream_t alive) noexcept {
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

 private:
  struct task {
    caller_stream stream;
    graph_life graph;
    std::shared_ptr<const void> retry_on_drop;
  };

  /// Never destroyed, because CUDA may be gone by then.
  static postponed& instance() {
    static auto* const all = new postponed;  // NOLINT(bugprone-unhandled-exception-at-new)
    return *all;
  }

  static void add(task later) {
    postponed& all = instance();
    const std::lock_guard lock(all.mutex_);
    all.tasks_.push_back(std::move(later));
    all.any_ = true;
  }

  std::mutex mutex_;
  std::list<task> tasks_;
  std::atomic<bool> any_ = false;
};

}  // namespace meshax::detail
