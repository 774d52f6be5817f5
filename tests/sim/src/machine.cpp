#include "machine.hpp"

#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "memory.hpp"
#include "stand_alone.hpp"

namespace sim::detail {
namespace {

struct monitor {
  std::mutex mutex;
  std::condition_variable wake;
  std::uint64_t changes = 0;
  std::uint64_t announced = 0;

  void announce() {
    if (std::exchange(announced, changes) != changes) wake.notify_all();
  }
};

// Never destroyed, like the machine: static objects may release resources at exit.
monitor& the_monitor() {
  static auto* const instance = new monitor;
  return *instance;
}

thread_local int lock_depth = 0;
thread_local const char* current_call = "";

// A new thread inherits its name from its parent, and so carries its process without the library's help.
constexpr std::string_view process_prefix = "sim-proc-";

int inherited_process() {
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  return std::string_view(name).starts_with(process_prefix) ? std::stoi(name + process_prefix.size()) : 0;
}

}  // namespace

machine& the_machine() {
  static auto* const instance = new machine(machine_of_the_environment());
  return *instance;
}

context& current() {
  thread_local context value{.process = inherited_process()};
  return value;
}

cudaError_t& last_cuda_error() {
  thread_local cudaError_t value = cudaSuccess;
  return value;
}

void violation(std::string_view kind, const std::string& details) {
  constexpr std::size_t limit = 100;
  if (the_machine().stands_alone) end_program(std::string(kind) + ": " + details);
  auto& all = the_machine().violations;
  if (all.size() < limit) all.push_back(std::string(kind) + ": " + details);
}

bool one_in(std::uint64_t n) { return the_machine().random() % n == 0; }

bool valid_gpu(int gpu) { return gpu >= 0 && gpu < the_machine().opts.gpus; }

int node_of(int process) {
  const int each = the_machine().opts.processes_a_node;
  return each == 0 ? 0 : (process - 1) / each;
}

std::string describe(const operation_id& op) {
  return std::string(op.name) + " on stream " + std::to_string(op.slot) + " of GPU " + std::to_string(op.where.gpu);
}

void note_readback(const operation_id& op) { the_machine().readbacks.push_back(op); }

machine_lock::machine_lock() {
  if (lock_depth++ == 0) the_monitor().mutex.lock();
}

machine_lock::~machine_lock() {
  if (--lock_depth > 0) return;
  the_monitor().announce();
  the_monitor().mutex.unlock();
}

void changed() { ++the_monitor().changes; }

std::uint64_t change_count() { return the_monitor().changes; }

void sleep_until_changed(std::chrono::microseconds limit) {
  monitor& m = the_monitor();
  m.announce();
  std::unique_lock held(m.mutex, std::adopt_lock);
  m.wake.wait_for(held, limit, [&m, seen = m.changes] { return m.changes != seen; });
  held.release();  // NOLINT(bugprone-unused-return-value): the caller's machine_lock still owns the mutex
}

const char* call_name() { return current_call; }

bool begin_call(const char* name) {
  machine& m = the_machine();
  current_call = name;
  ++m.calls[name];
  close_pages();
  if (!(m.failure_filter.empty() || m.failure_filter == name) || !m.failure.tick()) return false;
  m.failed_call = name;
  return true;
}

}  // namespace sim::detail

// In place of the C library's. The first node is the real machine.
extern "C" int gethostname(char* name, std::size_t size) noexcept {
  utsname real{};
  if (uname(&real) != 0) return -1;
  const sim::detail::machine_lock lock;
  const int node = sim::detail::node_of(sim::detail::current().process);
  const std::string full = static_cast<const char*>(real.nodename) + (node <= 0 ? "" : "-" + std::to_string(node));
  return std::snprintf(name, size, "%s", full.c_str()) < static_cast<int>(size) ? 0 : -1;
}

void sim::become_process(int id) {
  if (std::exchange(detail::current().process, id) == id) return;
  prctl(PR_SET_NAME, (std::string(detail::process_prefix) + std::to_string(id)).c_str());
}
