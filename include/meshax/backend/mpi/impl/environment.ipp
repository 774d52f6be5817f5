#pragma once

#include <utility>

#include <meshax/backend/mpi/environment.hpp>

namespace meshax::detail {

void mpi_process::keep_for_good(std::shared_ptr<void> memory) {
  const std::lock_guard lock(keeping_);
  kept_.push_back(std::move(memory));
}

std::string mpi_error_text(int status) {
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  return MPI_Error_string(status, text, &length) == MPI_SUCCESS ? std::string(text, length) : concat("error ", status);
}

void check_mpi(int status, std::string_view call) {
  if (status != MPI_SUCCESS) fail(call, " failed: ", mpi_error_text(status));
}

bool mpi_has_ended() {
  if (mpi_process::self().forked || mpi_process::self().finalized) return true;
  int ended = 0;
  MPI_Finalized(&ended);
  return ended != 0;
}

int mpi_thread_level() {
  int level = MPI_THREAD_SINGLE;
  check_mpi(MPI_Query_thread(&level), "MPI_Query_thread");
  return level;
}

bool thread_may_call_mpi(int thread_level) {
  int main = 0;
  return thread_level >= MPI_THREAD_SERIALIZED || (MPI_Is_thread_main(&main) == MPI_SUCCESS && main != 0);
}

void require_mpi_usable(int thread_level) {
  require(!mpi_process::self().forked, "a forked child cannot use MPI devices; they belong to its parent");
  require(!mpi_has_ended(), "MPI_Finalize was called before this use of MPI devices");
  require(thread_may_call_mpi(thread_level), "MPI was initialised for its main thread only, and this is another; ",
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

}  // namespace meshax::detail
