#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <latch>
#include <stdexcept>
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

TEST_CASE("a device may block on its peers between starting collectives of several rounds and waiting for them") {
  constexpr int count = 50'000;
  const int n = GENERATE(4, 67);
  std::latch summed(n - 1);
  const auto sums = mx::shard_map<mx::spec<x>>([&](auto& device, auto ones) {
    auto next = mx::ppermute<x>(device, ones, mx::shift{1}, mx::async);
    auto sum = mx::psum<x>(device, ones, mx::async);
    (void)next.wait();
    if (device.id() == 0) summed.wait();
    auto total = sum.wait();
    if (device.id() != 0) summed.count_down();
    return total;
  })(mx::shard<mx::spec<x>>(line(n), std::vector(std::size_t{count} * n, 1)));
  CHECK((values_of(sums) == std::vector(std::size_t{count} * n, n)));
}

TEST_CASE("an asynchronous call does not wait for the rounds of an earlier one, nor a tree for those of its leaves") {
  constexpr int count = 100'000;  // Each leaf travels alone.
  const int n = GENERATE(4, 5);
  std::latch started(1);
  const auto sums = mx::shard_map<mx::spec<x>>([&](auto& device, auto ones) {
    if (device.id() != 0) started.wait();
    auto both = mx::psum<x>(device, std::vector{ones, ones}, mx::async);
    auto next = mx::ppermute<x>(device, ones, mx::shift{1}, mx::async);
    if (device.id() == 0) started.count_down();
    const auto totals = both.wait();
    return mx::vmap([](int a, int b, int c) { return a + 10 * b + 100 * c; })(totals[0], totals[1], next.wait());
  })(mx::shard<mx::spec<x>>(line(n), std::vector(std::size_t{count} * n, 1)));
  CHECK((values_of(sums) == std::vector(std::size_t{count} * n, 11 * n + 100)));
}

TEST_CASE("a trace has the rounds that went on while the device was blocked") {
  const auto mesh = line(4);
  const mx::trace trace(mesh);
  std::latch summed(3);
  mx::shard_map([&](auto& device, auto ones) {
    auto sum = mx::psum<x>(device, ones, mx::async);
    if (device.id() == 0) summed.wait();
    (void)sum.wait();
    if (device.id() != 0) summed.count_down();
  })(mx::shard<mx::spec<x>>(mesh, std::vector(200'000, 1)));
  const std::string json = trace.json();
  const std::string round = R"("sent":150000,)";
  int rounds = 0;
  for (auto at = json.find(round); at != std::string::npos; at = json.find(round, at + 1)) ++rounds;
  CHECK(rounds == 2 * 4);
}

TEST_CASE("a reduction whose operator threw during another call gives no result") {
  std::atomic<int> results = 0;
  const auto refusing = [](int /*a*/, int /*b*/) -> int { throw std::runtime_error("bad operand"); };
  const auto reduce = mx::shard_map([&](auto& device, auto ones) {
    auto total = mx::preduce<x>(device, ones, refusing, mx::async);
    (void)message_of([&] { (void)mx::psum<x>(device, ones); });
    (void)total.wait();
    ++results;
  });
  check_mentions(message_of([&] { reduce(mx::shard<mx::spec<x>>(line(4), std::vector(200'000, 1))); }), "bad operand");
  CHECK(results == 0);
}

TEST_CASE("a device that throws between the rounds of a sum leaves the mesh usable") {
  const auto ones = mx::shard<mx::spec<x>>(line(4), std::vector(200'000, 1));
  const auto sum_after = [&](std::chrono::microseconds pause, bool throws) {
    return mx::shard_map<mx::spec<x>>([&](auto& device, auto block) {
      auto sum = mx::psum<x>(device, block, mx::async);
      std::this_thread::sleep_for(pause * device.id());
      if (throws && device.id() == 2) throw std::runtime_error("bad batch");
      return sum.wait();
    })(ones);
  };
  for (int pause = 0; pause < 2000; pause += 200) {
    check_mentions(message_of([&] { sum_after(std::chrono::microseconds(pause), true); }), "bad batch");
    CHECK((values_of(sum_after(std::chrono::microseconds(pause), false)) == std::vector(200'000, 4)));
  }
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
