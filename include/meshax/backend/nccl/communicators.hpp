#pragma once

#include <nccl.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/graph/graph_memory.hpp>
#include <meshax/backend/nccl/closer.hpp>
#include <meshax/backend/nccl/library.hpp>
#include <meshax/core/error.hpp>
#include <meshax/core/function_ref.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

/// A blocking communicator cannot be aborted safely, so ours never are.
MESHAX_INLINE ncclConfig_t non_blocking_config();

/// NCCL lets this variable override non_blocking_config.
inline bool blocking_is_forced() {
  const char* value = std::getenv("NCCL_COMM_BLOCKING");
  return value != nullptr && std::strtol(value, nullptr, 0) != 0;
}

inline constexpr std::string_view blocking_refusal =
    "NCCL_COMM_BLOCKING is set, which would make meshax's communicators blocking, and a failure a hang; unset it";

/// With this variable, every unique id names the same address, so two communicators cannot start at once.
inline bool ids_are_fixed() {
  const char* value = std::getenv("NCCL_COMM_ID");
  return value != nullptr && *value != 0;
}

/// Every NCCL communicator that one process's devices own. A kernel that waits for a failed peer ends only when its
/// communicator is aborted, so after any failure all are aborted together. If `alone`, they join only this process's
/// GPUs, and that happens at once. Otherwise they are only broken off, until the link has told its peers.
class communicators {
 public:
  communicators(int local_devices, int first_ordinal, bool alone, std::chrono::milliseconds deadline)
      : slots_(local_devices), ordinal_(first_ordinal), alone_(alone), deadline_(deadline) {}
  communicators(const communicators&) = delete;
  communicators& operator=(const communicators&) = delete;

  /// Waits for NCCL until the deadline at most. The wait for other processes is left to this one's exit, which knows
  /// whether it has failed.
  MESHAX_INLINE ~communicators();

  bool is_broken() const { return broken_; }
  MESHAX_INLINE void check_unbroken() const;

  /// Calls `use(that device's communicators)`, which no other thread touches meanwhile. If it throws, all have failed.
  template <class Use>
  void with_slot(int local_device, const Use& use) {
    try {
      const std::lock_guard lock(slots_[local_device].mutex);
      check_unbroken();
      use(slots_[local_device].comms);
    } catch (const std::exception& cause) {
      alone_ ? abort_all(cause.what()) : void(break_off(cause.what()));
      throw;
    }
  }

  /// Calls `use` with the device's first communicator, even if it is broken off. Says whether it could.
  MESHAX_INLINE bool with_first_unless_aborted(int local_device, function_ref<void(ncclComm_t)> use);

  /// Whether that one is neither aborted nor in error.
  MESHAX_INLINE bool can_still_send(int local_device) noexcept;

  /// Says that a graph has captured one of the device's communicators. Call it within with_slot.
  MESHAX_INLINE void note_graph(int local_device, const graph_life& life);

  /// Throws, and fails all, if one of the device's communicators has an asynchronous error.
  MESHAX_INLINE void check_health(int local_device);

  /// Waits for a non-blocking call to finish on the host. If that takes long, `stalled` may end the wait.
  MESHAX_INLINE void settle(ncclComm_t comm, std::string_view call, watchdog stalled) const;
  void settle(ncclComm_t comm, std::string_view call) const {
    settle(comm, call, [] {});
  }

  /// Success or in progress; anything else throws.
  static MESHAX_INLINE ncclResult_t status_of(ncclComm_t comm, std::string_view call);

  /// Makes every later call throw. Returns the first reason that was given.
  [[gnu::cold]] MESHAX_INLINE std::string_view break_off(std::string_view reason) noexcept;

  /// Ends their kernels too. It waits neither for other processes nor for a graph that has captured them.
  [[gnu::cold]] MESHAX_INLINE void abort_all(std::string_view reason) noexcept;

  /// Calls `calls` between ncclGroupStart and ncclGroupEnd. The group is closed even if it throws.
  template <class Calls>
  static void grouped(const Calls& calls) {
    check_nccl(nccl().ncclGroupStart(), "ncclGroupStart");
    try {
      calls();
    } catch (...) {
      (void)nccl().ncclGroupEnd();
      throw;
    }
    check_nccl(nccl().ncclGroupEnd(), "ncclGroupEnd");
  }

 private:
  struct slot {
    std::mutex mutex;
    std::vector<ncclComm_t> comms;
    std::vector<graph_life> graphs;
  };

  MESHAX_INLINE bool in_any_graph() const;

  template <class F>
  void for_each_comm(const F& f) {
    for (slot& s : slots_) {
      for (ncclComm_t& comm : s.comms) {
        if (comm != nullptr) f(comm);
      }
    }
  }

  /// Empties the slots.
  MESHAX_INLINE std::vector<ncclComm_t> take_all();

  /// Finalising flushes what other processes have yet to receive. One thread's calls may hang unless they are grouped.
  MESHAX_INLINE void close_all();

  std::vector<slot> slots_;
  int ordinal_;
  bool alone_;
  std::chrono::milliseconds deadline_;
  std::mutex reason_mutex_;
  std::string reason_;
  std::atomic<bool> broken_ = false;
  std::mutex abort_mutex_;
  std::atomic<bool> aborted_ = false;
  closer closer_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/communicators.ipp>
#endif
