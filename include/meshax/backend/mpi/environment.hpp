#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/core/error.hpp>

namespace meshax::detail {

/// What has become of this process's use of MPI.
struct mpi_process {
  /// Never destroyed, since it is read at exit.
  MESHAX_DETAIL_SHARED_STATE static mpi_process& self() {
    static auto* const process = new mpi_process;
    return *process;
  }

  /// For memory that MPI may still touch.
  MESHAX_INLINE void keep_for_good(std::shared_ptr<void> memory);

  std::atomic<bool> forked = false;
  std::atomic<bool> finalized = false;
  std::recursive_mutex mutex;  // guards the roster and every notice_channel; take it before a mailbox's

 private:
  std::mutex keeping_;
  std::vector<std::shared_ptr<void>> kept_;
};

MESHAX_INLINE std::string mpi_error_text(int status);
MESHAX_INLINE void check_mpi(int status, std::string_view call);

/// A persistent request outlives its completion.
inline void free_request(MPI_Request& request) {
  if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
}

/// Also true in a forked child, which has no part in the job.
MESHAX_INLINE bool mpi_has_ended();

MESHAX_INLINE int mpi_thread_level();
MESHAX_INLINE bool thread_may_call_mpi(int thread_level);
MESHAX_INLINE void require_mpi_usable(int thread_level);

/// The communicators on which this process has given up since it last met their members. Like MPI itself, it is one to
/// a process.
class mpi_doubts {
 public:
  /// Never destroyed, since it is read at exit.
  MESHAX_DETAIL_SHARED_STATE static mpi_doubts& of_process() {
    static auto* const doubts = new mpi_doubts;
    return *doubts;
  }

  /// A number that stands for one communicator.
  int new_key() { return ++keys_; }

  MESHAX_INLINE void add(int key);

  /// A meeting vouches only for those who came to it.
  MESHAX_INLINE void met(int key, bool whole_world);

  MESHAX_INLINE bool any();

 private:
  std::atomic<int> keys_ = 0;
  std::mutex mutex_;
  std::set<int> doubted_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/environment.ipp>
#endif
