#pragma once

// How a process joins the job, and how it leaves so that nobody waits for it.

#include <memory>
#include <string>
#include <vector>

#include <meshax/backend/mpi/environment.hpp>

namespace meshax::detail {

class private_comm;

/// This process's private communicators. Each stays until all of its members have left it.
class mpi_roster {
 public:
  /// Never destroyed, since it is read at exit.
  MESHAX_DETAIL_SHARED_STATE static mpi_roster& of_process() {
    static auto* const roster = new mpi_roster;
    return *roster;
  }

  MESHAX_INLINE void add(std::shared_ptr<private_comm> comm);

  /// Reads and answers notices, and lets go of the communicators that nothing uses. Does not wait.
  MESHAX_INLINE void serve();

  /// Initialises MPI unless the caller has, and in that case finalises it at an exit that is no failure.
  MESHAX_INLINE void start();

 private:
  MESHAX_INLINE void stop_devices(const std::string& reason);

  /// Runs first in MPI_Finalize, whoever calls it. That would wait for the other processes without a word; this waits
  /// for them too, but tells any that need this one that it has gone.
  MESHAX_INLINE void before_finalize();

  static MESHAX_INLINE void at_exit(int status);

  std::vector<std::shared_ptr<private_comm>> comms_;
  bool started_ = false;
  bool owns_mpi_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/roster.ipp>
#endif
