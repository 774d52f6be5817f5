#pragma once

#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/graph/graph_memory.hpp>
#include <meshax/backend/nccl/library.hpp>
#include <meshax/core/error.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

/// A blocking communicator cannot be aborted safely, so ours never are.
inline ncclConfig_t non_blocking_config() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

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
/// communicator is aborted, so after any failure all are aborted together, by the thread that noticed.
class communicators {
 public:
  communicators(int local_devices, std::chrono::milliseconds deadline) : slots_(local_devices), deadline_(deadline) {}
  communicators(const communicators&) = delete;
  communicators& operator=(const communicators&) = delete;

  ~communicators() {
    const bool unused = wait_for_graphs([&] { return !in_any_graph(); });
    if (!unused) abort_all({});
    try {
      if (!broken_) close_all();
    } catch (const error&) {
      abort_all({});
    }
    if (aborter_.joinable()) unused ? aborter_.join() : aborter_.detach();
  }

  void check_unbroken() const {
    if (broken_) fail(reason_, "; NCCL's communicators were aborted, so make new devices");
  }

  /// Calls `use(that device's communicators)`, which no other thread touches meanwhile. If it throws, all are aborted.
  template <class Use>
  void with_slot(int local_device, const Use& use) {
    try {
      const std::lock_guard lock(slots_[local_device].mutex);
      check_unbroken();
      use(slots_[local_device].comms);
    } catch (const std::exception& cause) {
      abort_all(cause.what());
      throw;
    }
  }

  /// Says that a graph has captured one of the device's communicators. Call it within with_slot.
  void note_graph(int local_device, const graph_life& life) {
    std::vector<graph_life>& graphs = slots_[local_device].graphs;
    std::erase_if(graphs, [&](const graph_life& known) { return known.expired() || known.lock() == life.lock(); });
    graphs.push_back(life);
  }

  /// Throws, and aborts all, if one of the device's communicators has an asynchronous error.
  void check_health(int local_device) {
    with_slot(local_device, [](const std::vector<ncclComm_t>& mine) {
      for (const ncclComm_t comm : mine) status_of(comm, "an NCCL transfer");
    });
  }

  /// Waits for a non-blocking call to finish on the host.
  void settle(ncclComm_t comm, std::string_view call) const {
    const deadline limit(deadline_);
    poll_until([&] { return status_of(comm, call) == ncclSuccess; },
               [&] {
                 check_unbroken();
                 limit.check("waiting for ", call);
               });
  }

  /// Success or in progress; anything else throws.
  static ncclResult_t status_of(ncclComm_t comm, std::string_view call) {
    ncclResult_t status = ncclSuccess;
    check_nccl(nccl().ncclCommGetAsyncError(comm, &status), "ncclCommGetAsyncError");
    check_nccl(status, call);
    return status;
  }

  /// When it returns, on any thread, the communicators are gone. Or a graph has captured them: then ncclCommAbort ends
  /// their kernels but returns only once the graph is destroyed, so it gets a thread of its own.
  [[gnu::cold]] void abort_all(std::string_view reason) noexcept {
    const std::lock_guard only_one(abort_mutex_);
    if (broken_) return;
    constexpr std::string_view prefix = "meshax: ";
    reason_ = reason.substr(reason.starts_with(prefix) ? prefix.size() : 0);
    broken_ = true;
    // A thread that holds its slot polls broken_, and lets go. None uses it again after that.
    for (slot& s : slots_) const std::lock_guard wait(s.mutex);
    std::vector<ncclComm_t> all;
    for_each_comm([&](ncclComm_t comm) { all.push_back(comm); });
    const auto abort_each = [all] {
      const beside_captures scope;
      const bool grouped = nccl().ncclGroupStart() == ncclSuccess;
      for (const ncclComm_t comm : all) (void)nccl().ncclCommAbort(comm);
      if (grouped) (void)nccl().ncclGroupEnd();
    };
    if (!in_any_graph()) return abort_each();
    try {
      aborter_ = std::thread(abort_each);
    } catch (const std::system_error&) {
      abort_each();
    }
  }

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

  bool in_any_graph() const {
    // Not &graph_life::expired: with --expt-relaxed-constexpr, nvcc would want that in device code.
    const auto lives = [](const graph_life& graph) { return !graph.expired(); };
    return std::ranges::any_of(slots_, [&lives](const slot& s) { return std::ranges::any_of(s.graphs, lives); });
  }

  template <class F>
  void for_each_comm(const F& f) {
    for (slot& s : slots_) {
      for (ncclComm_t& comm : s.comms) {
        if (comm != nullptr) f(comm);
      }
    }
  }

  /// Finalising flushes what other processes have yet to receive. One thread's calls may hang unless they are grouped.
  void close_all() {
    grouped([&] {
      for_each_comm([](ncclComm_t& comm) { check_nccl(nccl().ncclCommFinalize(comm), "ncclCommFinalize"); });
    });
    for_each_comm([&](ncclComm_t& comm) { settle(comm, "ncclCommFinalize"); });
    for_each_comm(
        [](ncclComm_t& comm) { check_nccl(nccl().ncclCommDestroy(std::exchange(comm, nullptr)), "ncclCommDestroy"); });
  }

  std::vector<slot> slots_;
  std::chrono::milliseconds deadline_;
  std::mutex abort_mutex_;
  std::string reason_;
  std::atomic<bool> broken_ = false;
  std::thread aborter_;
};

}  // namespace meshax::detail
