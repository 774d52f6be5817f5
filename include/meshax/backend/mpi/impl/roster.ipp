#pragma once

#include <pthread.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include <meshax/backend/mpi/private_comm.hpp>
#include <meshax/backend/mpi/roster.hpp>
#include <meshax/runtime/at_exit.hpp>

namespace meshax::detail {

void mpi_roster::add(std::shared_ptr<private_comm> comm) {
  const std::lock_guard lock(mpi_process::self().mutex);
  comms_.push_back(std::move(comm));
}

void mpi_roster::serve() {
  const std::lock_guard lock(mpi_process::self().mutex);
  for (const auto& comm : comms_) comm->notices().serve();
  std::erase_if(comms_, [](const auto& comm) { return comm.use_count() == 1 && comm->take_leave(); });
}

void mpi_roster::start() {
  require_mpi_usable(MPI_THREAD_MULTIPLE);
  const std::lock_guard lock(mpi_process::self().mutex);
  if (started_) return require_mpi_usable(mpi_thread_level());
  int initialized = 0;
  check_mpi(MPI_Initialized(&initialized), "MPI_Initialized");
  if (initialized == 0) {
    int level = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "MPI_Init_thread");
    owns_mpi_ = true;
  }
  require_mpi_usable(mpi_thread_level());

  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
  const auto finalizing = [](MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*extra*/) -> int {
    of_process().before_finalize();
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finalizing, &key, nullptr), "MPI_Comm_create_keyval");
  check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "MPI_Comm_set_attr");
  started_ = true;
  pthread_atfork(nullptr, nullptr, [] { mpi_process::self().forked = true; });
  call_at_exit<at_exit>();
}

void mpi_roster::stop_devices(const std::string& reason) {
  const std::lock_guard lock(mpi_process::self().mutex);
  for (const auto& comm : comms_) comm->notices().evict_all(reason);
}

void mpi_roster::before_finalize() {
  using namespace std::chrono_literals;
  const std::lock_guard lock(mpi_process::self().mutex);
  stop_devices("its process called MPI_Finalize");
  std::vector<std::shared_ptr<private_comm>> staying = comms_;
  const auto all_have_left = [&] {
    for (const auto& comm : comms_) comm->notices().serve();
    std::erase_if(staying, [](const auto& comm) { return comm->take_leave(); });
    return staying.empty();
  };
  poll_until(all_have_left, [] {}, {.awake = 50us, .longest_sleep = 1ms});
  comms_.clear();
  mpi_process::self().finalized = true;
}

void mpi_roster::at_exit(int status) {
  if (mpi_has_ended()) return;
  mpi_roster& self = of_process();
  int rank = 0;
  int size = 0;
  int on_main = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Is_thread_main(&on_main);
  const bool fails = status != 0 && size > 1;
  if (fails) std::fprintf(stderr, "meshax: rank %d of %d exits with status %d\n", rank, size, status);
  // The caller's MPI is the caller's to end, maybe in a later handler.
  if (!self.owns_mpi_ && !fails) return;
  // If another thread exits, the main one may be in the middle of a call.
  if (on_main != 0) self.stop_devices(concat("its process exited with status ", status));
  // MPI_Finalize would wait for the others, and for a stalled one for ever. Without it, the launcher ends the job.
  if (!fails && !mpi_doubts::of_process().any()) {
    MPI_Finalize();
  } else if (on_main != 0) {
    const std::lock_guard lock(mpi_process::self().mutex);
    for (const auto& comm : self.comms_) comm->notices().flush();
  }
}

}  // namespace meshax::detail
