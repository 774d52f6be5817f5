#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/caller_stream.hpp>
#include <meshax/backend/gpu/gpu_memory.hpp>
#include <meshax/backend/gpu/graph/graph_memory.hpp>
#include <meshax/backend/gpu/graph/postponed_cleanup.hpp>

namespace meshax::detail {

/// Allocates and frees in the order of a compute stream, of the caller's streams that have joined it, and of the graphs
/// that were captured from it. Any thread may use it.
class ordered_memory {
 public:
  /// `ordinal` is current. The stream and the source outlive this.
  ordered_memory(int ordinal, cudaStream_t compute, gpu_memory& source)
      : ordinal_(ordinal), compute_(compute), source_(source) {}
  ordered_memory(const ordered_memory&) = delete;
  ordered_memory& operator=(const ordered_memory&) = delete;

  /// What a graph of the caller's still uses stays allocated.
  MESHAX_INLINE ~ordered_memory();

  MESHAX_INLINE std::byte* allocate(std::size_t bytes);

  /// Frees a block after the work so far. For a foreign owner, which knows nothing of streams, it waits for that work.
  MESHAX_INLINE void release(graph_memory::holding dropped) noexcept;

  /// Frees what was kept for graphs that are gone.
  MESHAX_INLINE void collect() noexcept;

  /// Makes the caller's stream and the compute stream wait for each other. From entering until leaving, allocations and
  /// frees are ordered on both. If one of the two is being captured, the other joins that capture instead.
  MESHAX_INLINE void join_with(cudaStream_t other, bool entering);

  /// Makes the caller's stream wait for the compute stream's work so far.
  MESHAX_INLINE void precede(const caller_stream& other);

  /// The reverse, before a free. `other` is not being captured.
  MESHAX_INLINE void follow(const caller_stream& other) noexcept;

  /// Makes this compute stream wait for another device's, and so join its capture if it is in one.
  MESHAX_INLINE void follow(ordered_memory& other);

  MESHAX_INLINE graph_life life_of(const capture& current);

  /// Hold it to begin or end a capture, so that another thread's free falls wholly inside or outside.
  std::mutex& mutex() { return mutex_; }

 private:
  // The rest runs under mutex_.

  MESHAX_INLINE std::byte* allocate_for(const capture& current, std::size_t bytes);

  /// Memory that any stream or graph may use at once.
  MESHAX_INLINE std::byte* allocate_aside(std::size_t bytes);

  /// An event can order two streams only if both are in the same capture, or in none.
  bool shares(const capture& current, const caller_stream& other) const {
    const current_gpu scope(ordinal_);
    return obstacle_on(other.get()) == current;
  }

  MESHAX_INLINE capture obstacle_among_guests() const;

  /// Does nothing if `other` is in a capture of its own; the memory must then be kept.
  MESHAX_INLINE void follow_locked(const capture& current, const caller_stream& other) noexcept;

  MESHAX_INLINE void order(cudaStream_t earlier, cudaStream_t later);

  int ordinal_;
  cudaStream_t compute_;
  gpu_memory& source_;
  owned_event joint_ = make_event();
  owned_stream aside_;  // never captured
  std::mutex mutex_;
  std::vector<caller_stream> guests_;
  std::vector<owned_event>
      owed_;  // what the compute stream could not wait for during a capture, and must before a free
  graph_memory graphs_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/ordered_memory.ipp>
#endif
