// Whole programs, one to a launch. check_job.cmake judges how each ends, from outside.

#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <thread>

#include <meshax/backend/mpi/lookout.hpp>

#include "workload.hpp"

namespace test::jobs {

using namespace std::chrono_literals;

void say(const char* text) {
  std::puts(text);
  std::fflush(stdout);
}

/// Ends as a program does that catches an error in main.
void report_error_of(const std::function<void()>& f) {
  try {
    f();
  } catch (const std::exception& cause) {
    say(cause.what());
    std::this_thread::sleep_for(500ms);  // Some launchers end the others before they can print.
    std::exit(1);
  }
}

/// Device 1 meets its fate in the middle of a lookup.
void meet_fate(const mx::device_options& options, void (*fate)()) {
  const auto mesh = world_mesh(options);
  report_error_of([&] {
    look_up(mesh, [&](int device, int call) {
      if (device == 1 && call == 3) fate();
    });
  });
}

TEST_CASE("plain", "[.]") {
  REQUIRE(look_up(mx::make_mesh<x>(mx::mpi::devices())));
  say("rows are right");
}

TEST_CASE("single_threaded", "[.]") {
  MPI_Init(nullptr, nullptr);
  const auto mesh = world_mesh();
  REQUIRE(look_up(mesh));
  std::string elsewhere;
  std::thread([&] { elsewhere = message_of([] { world_mesh(); }); }).join();
  check_mentions(elsewhere, "main thread only");
  MPI_Finalize();
  CHECK_ERROR(look_up(mesh), "MPI_Finalize was called");
  say("rows are right");
}

TEST_CASE("throws", "[.]") {
  meet_fate({}, [] { throw std::runtime_error("bad key"); });
}

TEST_CASE("stopped", "[.]") {
  meet_fate({.deadline = 2s}, [] { std::raise(SIGSTOP); });
}

TEST_CASE("goes_on_alone", "[.]") {
  const auto mesh = world_mesh({.deadline = 2s});
  if (mesh.first_local() == 1) std::this_thread::sleep_for(10min);
  CHECK_THROWS(look_up(mesh));
  // Meeting oneself says nothing of the stalled process, for which MPI_Finalize would wait.
  REQUIRE(look_up(mx::make_mesh<x>(mx::mpi::devices(MPI_COMM_SELF))));
  say("finished alone");
}

TEST_CASE("killed", "[.]") {
  meet_fate({}, [] {
    say("about to be killed");
    std::raise(SIGKILL);
  });
}

TEST_CASE("absent", "[.]") {
  if (world_mesh().first_local() == 1) std::this_thread::sleep_for(10min);
  report_error_of([] { world_mesh({.deadline = 500ms}); });
}

TEST_CASE("returns_one", "[.]") {
  if (world_mesh().first_local() == 1) std::exit(1);
  std::this_thread::sleep_for(10min);  // Only the launcher can end this.
}

TEST_CASE("exits_in_a_body", "[.]") {
  meet_fate({}, [] { std::exit(3); });
}

TEST_CASE("exits_with_zero", "[.]") {
  meet_fate({}, [] { std::exit(0); });
}

TEST_CASE("never_meets", "[.]") {
  if (world_mesh().first_local() != 1) report_error_of([] { world_mesh(); });
}

// Rank 3 has never talked to rank 0, and is not among its neighbours, so rank 0 has to ask.
TEST_CASE("stranger_leaves", "[.]") {
  MPI_Init(nullptr, nullptr);
  const auto mesh = world_mesh();
  int word = 0;
  const auto receive = [&](auto& device) {
    transfer(device, {mx::detail::receive_from(3, mx::detail::as_bytes(&word), 4)});
  };
  if (mesh.first_local() == 0) say(own_error([&] { on_device(mesh, receive); }).c_str());
  MPI_Finalize();
}

/// What GPUs rely on. They wait in NCCL, and look out meanwhile.
inline std::string look_out(mx::detail::lookout& lookout, std::chrono::milliseconds time,
                            const std::optional<mx::detail::standing>& where = {}) {
  const auto look = [&] { return lookout.check([&] { return where; }), false; };
  return own_error([&] { mx::detail::poll_for(time, look, {.awake = 0us}); });
}

TEST_CASE("looks_out", "[.]") {
  MPI_Init(nullptr, nullptr);
  const auto ours = mx::detail::private_comm::of(MPI_COMM_WORLD, "a test", 1min);
  mx::detail::mpi_lookout lookout(ours, ours->meet("a test", {}).set);
  lookout.note_call({{0, 1, 2, 3, 4, 5}, ours->rank()});
  if (ours->rank() == 0) {
    REQUIRE(look_out(lookout, 300ms) == "(nothing was thrown)");  // The others have left, but made that call.
    lookout.note_call({{0, 3}, 0});
    say(look_out(lookout, 10min).c_str());
  }
  MPI_Finalize();
}

TEST_CASE("looks_round_a_circle", "[.]") {
  MPI_Init(nullptr, nullptr);
  const auto ours = mx::detail::private_comm::of(MPI_COMM_WORLD, "a test", 1min);
  mx::detail::mpi_lookout lookout(ours, ours->meet("a test", {}).set);
  const int rank = ours->rank();
  mx::detail::standing mine{{{rank == 0 ? "pmax" : "psum"}, (rank + 1) % 3, false, 4}, {}};
  mine.started[(rank + 2) % 3].sends = rank == 1 ? 5 : 4;
  REQUIRE(look_out(lookout, 500ms, mine) == "(nothing was thrown)");  // What rank 0 waits for is on its way.
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) ++mine.awaited.sequence;
  // One finds the circle. In a job its notice would end the others' waits.
  std::string found;
  for (int anyone = 0; anyone == 0;) {
    found = look_out(lookout, 100ms, mine);
    anyone = found.starts_with("meshax") ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &anyone, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  say(found.c_str());
  MPI_Finalize();
}

TEST_CASE("forks", "[.]") {
  std::optional mesh(world_mesh());
  REQUIRE(look_up(*mesh));
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = own_error([&] { look_up(*mesh); }).find("forked child") != std::string::npos;
    mesh.reset();
    std::exit(refused ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(status == 0);
  REQUIRE(look_up(*mesh));
  say("the parent goes on");
}

/// No message waits on meshax's communicator, and no receive of its own takes one that is sent there.
int check_nothing_pending(MPI_Comm /*self*/, int /*key*/, void* value, void* /*extra*/) {
  const auto& ours = **static_cast<std::shared_ptr<mx::detail::private_comm>*>(value);
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, ours.handle(), &found, MPI_STATUS_IGNORE);
  if (found != 0) std::abort();
  for (int tag = 0; tag < 16; ++tag) {
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, ours.rank(), tag, nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, ours.handle(),
                 MPI_STATUS_IGNORE);
    MPI_Recv(nullptr, 0, MPI_BYTE, ours.rank(), tag, ours.handle(), MPI_STATUS_IGNORE);
  }
  say("nothing is pending");
  return MPI_SUCCESS;
}

TEST_CASE("finalizes_cleanly", "[.]") {
  MPI_Init(nullptr, nullptr);
  // Attributes are deleted last to first, so this runs after meshax has cleaned up.
  static std::shared_ptr<mx::detail::private_comm> ours;
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, check_nothing_pending, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, static_cast<void*>(&ours));
  const auto kept = world_mesh();
  ours = mx::detail::private_comm::of(MPI_COMM_WORLD, "a test", 1min);
  REQUIRE(look_up(world_mesh()));
  if (kept.first_local() == 1) std::this_thread::sleep_for(300ms);  // The others ask after it.
  REQUIRE(look_up(kept));
  MPI_Finalize();
}

}  // namespace test::jobs
