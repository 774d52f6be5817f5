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
  static MESHAX_INLINE void resume(cudaStream_t alive) noexcept;

 private:
  struct task {
    caller_stream stream;
    graph_life graph;
    std::shared_ptr<const void> retry_on_drop;
  };

  /// Never destroyed, because CUDA may be gone by then.
  MESHAX_DETAIL_SHARED_STATE static postponed& instance() {
    static auto* const all = new postponed;  // NOLINT(bugprone-unhandled-exception-at-new)
    return *all;
  }

  static MESHAX_INLINE void add(task later);

  std::mutex mutex_;
  std::list<task> tasks_;
  std::atomic<bool> any_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/graph/impl/postponed_cleanup.ipp>
#endif
