#pragma once

#include <mpi.h>

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include <meshax/core/error.hpp>

namespace meshax::detail {

MESHAX_INLINE std::string mpi_error_text(int status);
MESHAX_INLINE void check_mpi(int status, std::string_view call);
MESHAX_INLINE bool mpi_has_ended();
MESHAX_INLINE int mpi_thread_level();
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

/// Initialises MPI unless the caller has, and in that case finalises it at exit.
MESHAX_INLINE void start_mpi();

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/environment.ipp>
#endif
