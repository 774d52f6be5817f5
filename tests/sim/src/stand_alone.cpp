#include "stand_alone.hpp"

#include <unistd.h>

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "loader.hpp"

namespace sim::detail {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise, std::uint64_t most) {
  const char* given = std::getenv(name);
  if (given == nullptr) return otherwise;
  const std::string_view text = given;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc{} && end == text.end() && value <= most) return value;
  end_program(std::string(name) + " is '" + given + "'; it must be a whole number from 0 to " + std::to_string(most));
}

void write_coverage(const std::filesystem::path& folder) {
  std::ofstream file(folder / (std::to_string(getpid()) + ".txt"), std::ios::app);
  for (const auto& [stub, k] : registered_kernels()) file << k.runs << ' ' << k.mangled_name << '\n';
  if (!file.flush()) end_program("MESHAX_SIM_COVERAGE: cannot write in " + folder.string());
}

void print_counts() {
  const costs most = counts();
  std::fprintf(stderr,
               "launches %" PRId64 "\nnccl_groups %" PRId64 "\nhost_waits %" PRId64 "\nbytes %" PRId64
               "\nsectors %" PRId64 "\nsame_address_atomics %" PRId64 "\nfloat_atomics %" PRId64 "\ncopies %" PRId64
               "\ncopied_bytes %" PRId64 "\n",
               most.launches, most.nccl_groups, most.host_waits, most.bytes, most.sectors, most.same_address_atomics,
               most.float_atomics, most.copies, most.copied_bytes);
}

void finish() {
  const machine_lock lock;
  if (the_machine().stands_alone) violations();  // A kernel that nobody waited for can still break a rule.
  if (setting("MESHAX_SIM_COUNTS", 0, 1) == 1) print_counts();
  if (const char* folder = std::getenv("MESHAX_SIM_COVERAGE")) write_coverage(folder);
}

}  // namespace

machine machine_of_the_environment() {
  machine m{.stands_alone = true};
  m.opts.gpus = static_cast<int>(setting("MESHAX_SIM_GPUS", options{}.gpus, max_gpus));
  m.opts.seed = setting("MESHAX_SIM_SEED", 0, UINT64_MAX);
  m.random.seed(m.opts.seed);
  // Nobody can tell how long an unknown program sleeps.
  m.opts.patience = std::chrono::seconds(10);
  return m;
}

void end_program(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "simulator: %s\n", message.c_str());
  std::_Exit(EXIT_FAILURE);
}

void run_unattended() {
  const auto watch = [] {
    for (std::int64_t seen = -1;; std::this_thread::sleep_for(std::chrono::milliseconds(500))) {
      const machine_lock lock;
      if (!the_machine().stands_alone) return;
      if (std::exchange(seen, calls()) == calls()) violations();
    }
  };
  static std::once_flag started;
  std::call_once(started, [&watch] { std::thread(watch).detach(); });
}

void finish_at_exit() { [[maybe_unused]] static const int registered = std::atexit(finish); }

}  // namespace sim::detail
