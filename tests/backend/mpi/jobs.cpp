// Whole programs, one to a launch. check_job.cmake judges how each ends, from outside.

#include <mpi.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <thread>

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

}  // namespace test::jobs
