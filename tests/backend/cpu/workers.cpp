#include <unistd.h>

#include <chrono>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "support/machine.hpp"

namespace test::workers {

/// How often the kernel has taken the thread off a core, and whether it is asleep now.
std::string scheduling_of(pid_t thread) {
  std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
  std::string summary;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("State:") || line.find("ctxt_switches") != std::string::npos) summary += line;
  }
  return summary;
}

TEST_CASE("an idle worker falls asleep and is never woken") {
  const auto mesh = line(2);
  pid_t worker = 0;
  mx::shard_map(mesh, [&](auto& device) {
    if (device.id() == 1) worker = gettid();
  })();
  bool undisturbed = false;
  for (int attempt = 0; attempt < 100 && !undisturbed; ++attempt) {
    const std::string before = scheduling_of(worker);
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    undisturbed = before.find("(sleeping)") != std::string::npos && scheduling_of(worker) == before;
  }
  CHECK(undisturbed);
}

TEST_CASE("a thread that leaves a core may still use all of them") {
  const int cores = mx::detail::usable_cores();
  mx::detail::leave_core(mx::detail::current_core());
  CHECK(mx::detail::usable_cores() == cores);
}

TEST_CASE("a device that sleeps in a small sum is woken by either form of it") {
  const bool blocks = GENERATE(true, false);
  const auto total = mx::shard_map<mx::spec<mx::none>>([&](auto& device, auto ones) {
    if (device.id() == 0) return mx::psum<x>(device, ones);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return blocks ? mx::psum<x>(device, ones) : mx::psum<x>(device, ones, mx::async).wait();
  })(mx::shard<mx::spec<x>>(line(2), std::vector(2, 1)));
  CHECK(values_of(total) == std::vector{2});
}

TEST_CASE("far more devices than cores make progress") {
  const auto total = mx::shard_map<mx::spec<mx::none>>([](auto& device, auto ones) {
    auto value = mx::psum<x>(device, ones);
    for (int i = 0; i < 50; ++i) value = mx::pmax<x>(device, value);
    return value;
  })(mx::shard<mx::spec<x>>(line(64), std::vector(64, 1)));
  CHECK(values_of(total) == std::vector{64});
}

}  // namespace test::workers
