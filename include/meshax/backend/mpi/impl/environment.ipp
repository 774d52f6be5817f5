#pragma once

#include <cstdlib>

#include <meshax/backend/mpi/environment.hpp>

namespace meshax::detail {

std::string mpi_error_text(int status) {
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  return MPI_Error_string(status, text, &length) == MPI_SUCCESS ? std::string(text, length) : concat("error ", status);
}

void check_mpi(int status, std::string_view call) {
  if (status != MPI_SUCCESS) fail(call, " failed: ", mpi_error_text(status));
}

bool mpi_has_ended() {
  int ended = 0;
  MPI_Finalized(&ended);
  return ended != 0;
}

int mpi_thread_level() {
  int level = MPI_THREAD_SINGLE;
  check_mpi(MPI_Query_thread(&level), "MPI_Query_thread");
  return level;
}

void require_mpi_usable(int thread_level) {
  require(!mpi_has_ended(), "MPI_Finalize was called before this use of MPI devices");
  if (thread_level >= MPI_THREAD_SERIALIZED) return;
  int main = 0;
  check_mpi(MPI_Is_thread_main(&main), "MPI_Is_thread_main");
  require(main != 0, "MPI was initialised for its main thread only, and this is another; ",
          "ask MPI_Init_thread for MPI_THREAD_MULTIPLE");
}

void mpi_doubts::add(int key) {
  const std::lock_guard lock(mutex_);
  doubted_.insert(key);
}

void mpi_doubts::met(int key, bool whole_world) {
  const std::lock_guard lock(mutex_);
  doubted_.erase(key);
  if (whole_world) doubted_.clear();
}

bool mpi_doubts::any() {
  const std::lock_guard lock(mutex_);
  return !doubted_.empty();
}

void start_mpi() {
  [[maybe_unused]] static const bool once = [] {
    int started = 0;
    check_mpi(MPI_Initialized(&started), "MPI_Initialized");
    if (started != 0) return true;
    int level = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "MPI_Init_thread");
    // MPI_Finalize would wait for a stalled peer for ever. An exit without it makes the launcher end the job.
    return 0 == std::atexit([] {
             if (!mpi_doubts::of_process().any() && !mpi_has_ended()) MPI_Finalize();
           });
  }();
  require_mpi_usable(mpi_thread_level());
}

}  // namespace meshax::detail
