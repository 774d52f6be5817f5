#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include <meshax/backend/gpu/stream_pair.hpp>
#include <meshax/backend/nccl/communicators.hpp>
#include <meshax/backend/nccl/post_log.hpp>

namespace meshax::detail {

/// A thread that aborts the communicators when one device's transfer fails or outlasts the deadline.
///
/// The device's own thread cannot always do that. While NCCL's kernel waits for a peer that has failed, that thread
/// may be stuck inside CUDA: in a kernel's first launch, or in the caller's cudaMalloc or cudaStreamSynchronize.
class stall_guard {
 public:
  stall_guard(communicators& comms, int slot, const stream_pair& streams, post_log& log,
              std::chrono::milliseconds deadline)
      : comms_(comms),
        slot_(slot),
        ordinal_(streams.backend()->ordinal()),
        stream_(streams.uncaptured()),
        log_(log),
        deadline_(deadline),
        thread_([this] { guard(); }) {
    started_.wait(false);
  }
  stall_guard(const stall_guard&) = delete;
  stall_guard& operator=(const stall_guard&) = delete;

  ~stall_guard() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    stop_.notify_one();
    thread_.join();
  }

  /// Call it once a transfer is on the stream.
  void note_post() { posts_.fetch_add(1, std::memory_order_release); }

 private:
  /// A query can block behind the stuck thread, so it gets a thread of its own, which only the abort may release.
  /// std::async would do, but <future> adds a second to every nvcc run.
  struct stream_query {
    std::thread thread;
    std::atomic<bool> answered = false;
    std::uint64_t finished = 0;
    std::exception_ptr failure;

    ~stream_query() {
      if (thread.joinable()) thread.join();
    }

    std::uint64_t take() {
      thread.join();
      answered = false;
      if (failure) std::rethrow_exception(failure);
      return finished;
    }
  };

  [[gnu::cold]] void guard() noexcept {
    stream_query query;
    try {
      enter_gpu();
      announce_start();
      watch(query);
    } catch (const std::exception& cause) {
      comms_.abort_all(cause.what());
      announce_start();
    }
  }

  void announce_start() {
    started_ = true;
    started_.notify_one();
  }

  /// It counts periods rather than time, so that a process that was suspended does not give up when it resumes.
  void watch(stream_query& query) {
    using namespace std::chrono_literals;
    constexpr auto period = 50ms;
    // A device's thread that is not stuck gives up first, and can say what it was waiting for.
    constexpr auto grace = 500ms;
    std::uint64_t seen = 0;
    std::uint64_t finished = 0;
    auto waited = 0ms;
    while (!stops_within(period)) {
      if (query.answered) finished = query.take();
      const std::uint64_t posts = posts_.load(std::memory_order_acquire);
      // A device that goes on posting is not stuck, and is left alone.
      waited = std::exchange(seen, posts) == posts ? waited + period : std::chrono::milliseconds(0);
      if (waited == 0ms || finished == posts) continue;
      comms_.check_health(slot_);
      if (waited > deadline_ + grace) {
        deadline(deadline_).expire("waiting for a transfer", log_.awaited(), ": a kernel or a peer has stalled");
      }
      if (!query.thread.joinable()) query.thread = std::thread([this, &query, posts] { answer(query, posts); });
    }
  }

  bool stops_within(std::chrono::milliseconds period) {
    std::unique_lock lock(mutex_);
    return stop_.wait_for(lock, period, [this] { return stopping_; });
  }

  [[gnu::cold]] void answer(stream_query& query, std::uint64_t posts) noexcept {
    try {
      enter_gpu();
      const bool idle = is_idle(stream_);
      if (!idle) log_.refresh();
      query.finished = idle ? posts : 0;
    } catch (...) {
      query.failure = std::current_exception();
    }
    query.answered = true;
  }

  /// A new thread would otherwise make a context on GPU 0, and its queries would spoil the caller's graph captures.
  void enter_gpu() const {
    check_cuda(cudaSetDevice(ordinal_), "cudaSetDevice");
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    check_cuda(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  }

  communicators& comms_;
  int slot_;
  int ordinal_;
  cudaStream_t stream_;
  post_log& log_;
  std::chrono::milliseconds deadline_;
  std::atomic<std::uint64_t> posts_ = 0;
  std::atomic<bool> started_ = false;
  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace meshax::detail
