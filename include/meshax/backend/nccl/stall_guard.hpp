#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include <meshax/backend/gpu/stream_pair.hpp>
#include <meshax/backend/nccl/communicators.hpp>
#include <meshax/backend/nccl/post_log.hpp>
#include <meshax/backend/nccl/stamp_book.hpp>

namespace meshax::detail {

/// How often a device that has failed looks, a millisecond apart, whether its peers have taken its notices.
inline constexpr int lingering_polls = 250;

/// A thread that aborts the communicators when one device's transfer fails, meets a wrong stamp or outlasts the
/// deadline.
///
/// The device's own thread cannot always do that. While NCCL's kernel waits for a peer that has failed, that thread
/// may be stuck inside CUDA: in a kernel's first launch, or in the caller's cudaMalloc or cudaStreamSynchronize.
class stall_guard {
 public:
  /// `stamps` is null within one process.
  MESHAX_INLINE stall_guard(communicators& comms, int slot, const stream_pair& streams, post_log& log,
                            stamp_book* stamps, std::chrono::milliseconds deadline);
  stall_guard(const stall_guard&) = delete;
  stall_guard& operator=(const stall_guard&) = delete;

  MESHAX_INLINE ~stall_guard();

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

    MESHAX_INLINE std::uint64_t take();
  };

  [[gnu::cold]] MESHAX_INLINE void guard() noexcept;

  void announce_start() {
    started_ = true;
    started_.notify_one();
  }

  /// It counts periods rather than time, so that a process that was suspended does not give up when it resumes.
  MESHAX_INLINE void watch(stream_query& query);

  /// Between processes the abort waits a little, so that the stream and the device's thread can send notices.
  [[gnu::cold]] MESHAX_INLINE void wind_up(std::string_view reason);

  MESHAX_INLINE bool stops_within(std::chrono::milliseconds period);
  [[gnu::cold]] MESHAX_INLINE void answer(stream_query& query, std::uint64_t posts) noexcept;

  /// A new thread would otherwise make a context on GPU 0, and its queries would spoil the caller's graph captures.
  MESHAX_INLINE void enter_gpu() const;

  communicators& comms_;
  int slot_;
  int ordinal_;
  cudaStream_t stream_;
  post_log& log_;
  stamp_book* stamps_;
  std::chrono::milliseconds deadline_;
  std::atomic<std::uint64_t> posts_ = 0;
  std::atomic<bool> started_ = false;
  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/stall_guard.ipp>
#endif
