#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/caller_stream.hpp>
#include <meshax/backend/gpu/graph/graph_memory.hpp>
#include <meshax/backend/gpu/graph/postponed_cleanup.hpp>

namespace meshax::detail {

/// Allocates and frees in the order of a compute stream, of the caller's streams that have joined it, and of the graphs
/// that were captured from it. Any thread may use it.
class ordered_memory {
 public:
  /// `ordinal` is current. The stream and the pool outlive this.
  ordered_memory(int ordinal, cudaStream_t compute, cudaMemPool_t pool)
      : ordinal_(ordinal), compute_(compute), pool_(pool) {}
  ordered_memory(const ordered_memory&) = delete;
  ordered_memory& operator=(const ordered_memory&) = delete;

  /// What a graph of the caller's still uses stays allocated.
  ~ordered_memory() {
    const beside_captures scope;
    ignore_cuda(cudaStreamSynchronize(compute_));
    wait_for_graphs([&] { return graphs_.all_gone(); });
    collect();
  }

  std::byte* allocate(std::size_t bytes) {
    const capture current = capture_on(compute_);
    if (!current) collect();
    std::unique_lock lock(mutex_);
    const bool guest_captured = !current && static_cast<bool>(obstacle_among_guests());
    std::byte* data = current          ? allocate_for(current, bytes)
                      : guest_captured ? allocate_aside(bytes)
                                       : allocate_on(compute_, bytes);
    try {
      for (const caller_stream& guest : guests_) {
        if (shares(current, guest)) order(compute_, guest.get());
      }
    } catch (const error&) {
      lock.unlock();
      release({data, bytes});
      throw;
    }
    return data;
  }

  /// Frees a block after the work so far. For a foreign owner, which knows nothing of streams, it waits for that work.
  void release(graph_memory::holding dropped) noexcept {
    const beside_captures scope;
    std::unique_lock lock(mutex_);
    const capture current = capture_or_none(compute_);
    for (const caller_stream& guest : guests_) follow_locked(current, guest);
    try {
      if (graphs_.keep(current ? current : obstacle_among_guests(), dropped)) return;
    } catch (const error&) {
      // Without a word from the graph, there is no safe time.
      return;
    }
    for (const owned_event& event : std::exchange(owed_, {})) {
      if (cudaStreamWaitEvent(compute_, event.get(), 0) != cudaSuccess) ignore_cuda(cudaEventSynchronize(event.get()));
    }
    if (dropped.data != nullptr) return ignore_cuda(cudaFreeAsync(dropped.data, compute_));
    lock.unlock();
    ignore_cuda(cudaStreamSynchronize(compute_));
  }

  /// Frees what was kept for graphs that are gone.
  void collect() noexcept {
    postponed::resume(compute_);
    std::unique_lock lock(mutex_);
    std::vector<graph_memory::holding> released = graphs_.take_released();
    lock.unlock();
    for (graph_memory::holding& each : released) release(std::move(each));
  }

  /// Makes the caller's stream and the compute stream wait for each other. From entering until leaving, allocations and
  /// frees are ordered on both. If one of the two is being captured, the other joins that capture instead.
  void join_with(cudaStream_t other, bool entering) {
    postponed::resume(other);
    const std::lock_guard lock(mutex_);
    const caller_stream guest(other);
    if (const auto found = std::ranges::find(guests_, guest); !entering && found != guests_.end()) guests_.erase(found);
    const current_gpu scope(ordinal_);
    const capture theirs = capture_on(other);
    const capture ours = capture_on(compute_);
    require(!theirs || !ours || theirs == ours, "the caller's stream and the device's are in different captures");
    require(!ours || !is_legacy(other), "the default stream cannot be captured in a CUDA graph; give another stream");
    if (theirs) graphs_.life_of(theirs);
    if (theirs || !ours) order(other, compute_);
    if (ours || !theirs) order(compute_, other);
    if (entering) guests_.push_back(guest);
  }

  /// Makes the caller's stream wait for the compute stream's work so far.
  void precede(const caller_stream& other) {
    postponed::resume(other.get());
    const std::lock_guard lock(mutex_);
    const current_gpu scope(ordinal_);
    require_same_capture(compute_, other.get());
    order(compute_, other.get());
  }

  /// The reverse, before a free. `other` is not being captured.
  void follow(const caller_stream& other) noexcept {
    const std::lock_guard lock(mutex_);
    follow_locked(capture_or_none(compute_), other);
  }

  /// Makes this compute stream wait for another device's, and so join its capture if it is in one.
  void follow(ordered_memory& other) {
    const std::scoped_lock lock(mutex_, other.mutex_);
    record_event(other.joint_, other.compute_);
    wait_for_event(compute_, other.joint_);
  }

  graph_life life_of(const capture& current) {
    const std::lock_guard lock(mutex_);
    return graphs_.life_of(current);
  }

  /// Hold it to begin or end a capture, so that another thread's free falls wholly inside or outside.
  std::mutex& mutex() { return mutex_; }

 private:
  // The rest runs under mutex_.

  std::byte* allocate_on(cudaStream_t stream, std::size_t bytes) {
    void* data = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool_, stream);
    if (status != cudaSuccess) check_cuda(status, concat("cudaMallocFromPoolAsync of ", bytes, " bytes"));
    return static_cast<std::byte*>(data);
  }

  std::byte* allocate_for(const capture& current, std::size_t bytes) {
    if (std::byte* spare = graphs_.reuse(current, bytes)) return spare;
    std::byte* data = allocate_aside(bytes);
    graphs_.note_allocation(current, data);
    return data;
  }

  /// Memory that any stream or graph may use at once.
  std::byte* allocate_aside(std::size_t bytes) {
    const beside_captures beside;
    const current_gpu scope(ordinal_);
    if (!aside_) aside_ = make_stream(false);
    std::byte* data = allocate_on(aside_.get(), bytes);
    const cudaError_t status = cudaStreamSynchronize(aside_.get());
    if (status != cudaSuccess) ignore_cuda(cudaFreeAsync(data, aside_.get()));
    check_cuda(status, "cudaStreamSynchronize");
    return data;
  }

  /// An event can order two streams only if both are in the same capture, or in none.
  bool shares(const capture& current, const caller_stream& other) const {
    const current_gpu scope(ordinal_);
    return obstacle_on(other.get()) == current;
  }

  capture obstacle_among_guests() const {
    for (const caller_stream& guest : guests_) {
      const current_gpu scope(ordinal_);
      if (const capture theirs = obstacle_on(guest.get())) return theirs;
    }
    return {};
  }

  /// Does nothing if `other` is in a capture of its own; the memory must then be kept.
  void follow_locked(const capture& current, const caller_stream& other) noexcept {
    capture theirs = current;
    try {
      const current_gpu scope(ordinal_);
      theirs = obstacle_on(other.get());
      if (theirs == current && current.id != capture::broken) return order(other.get(), compute_);
      if (theirs) return;
      owned_event done = make_event();
      record_event(done, other.get());
      owed_.push_back(std::move(done));
    } catch (const error&) {
      if (!theirs) ignore_cuda(cudaStreamSynchronize(other.get()));
    }
  }

  void order(cudaStream_t earlier, cudaStream_t later) {
    // The default stream's handle means that of the current GPU.
    const current_gpu scope(ordinal_);
    record_event(joint_, earlier);
    wait_for_event(later, joint_);
  }

  int ordinal_;
  cudaStream_t compute_;
  cudaMemPool_t pool_;
  owned_event joint_ = make_event();
  owned_stream aside_;  // never captured
  std::mutex mutex_;
  std::vector<caller_stream> guests_;
  std::vector<owned_event>
      owed_;  // what the compute stream could not wait for during a capture, and must before a free
  graph_memory graphs_;
};

}  // namespace meshax::detail
