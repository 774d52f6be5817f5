#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/machine.hpp"

namespace test::failures {

/// A call that every device must join.
template <class Device>
void swap_nothing(Device& device) {
  const std::vector<mx::index_t> counts(mx::axis_size<x>(device));
  mx::ring_all_to_all_v<x>(device, mx::empty<int>(device, 0), counts);
}

struct custom_failure {
  int code;
};

SUITE_CASE("an exception on one device reaches the caller, names the device, and leaves the mesh usable",
           "[one-process]") {
  const auto mesh = line(4);
  const auto failing = [&](int culprit, auto exception) {
    mx::shard_map(mesh, [&](auto& device) {
      if (device.id() == culprit) throw exception;  // NOLINT(misc-throw-by-value-catch-by-reference)
      swap_nothing(device);
    })();
  };
  CHECK(!mesh.failed_device());
  for (int culprit = 0; culprit < 4; ++culprit) {
    CHECK(message_of<std::out_of_range>([&] { failing(culprit, std::out_of_range("no such row")); }) ==
          "device " + std::to_string(culprit) + ": no such row");
  }
  CHECK_THROWS_AS(failing(2, custom_failure{7}), custom_failure);
  CHECK(mesh.failed_device() == 2);
  CHECK_NOTHROW(failing(-1, custom_failure{7}));
}

SUITE_CASE("a device that leaves the body early is named, not waited for", "[one-process]") {
  const auto mesh = line(3);
  CHECK_ERROR(mx::shard_map(mesh,
                            [](auto& device) {
                              if (device.id() != 1) swap_nothing(device);
                            })(),
              "deadlock", "device 0 is waiting in ring_all_to_all_v", "device 1 has left the body");
}

SUITE_CASE("a wait ends at its deadline", "[one-process]") {
  const auto mesh = line(2, {.deadline = std::chrono::milliseconds(simulated || platform::on_host ? 500 : 20000)});
  std::atomic<bool> gave_up = false;
  const auto stalling = [&](auto& device) {
    if (device.id() == 1) return gave_up.wait(false);
    try {
      swap_nothing(device);
    } catch (const mx::error&) {
      gave_up = true;
      gave_up.notify_all();
      throw;
    }
  };
  CHECK_ERROR(mx::shard_map(mesh, stalling)(), "gave up after", "ring_all_to_all_v", "device 1");
  CHECK_ERROR(devices(1, {.deadline = std::chrono::milliseconds(0)}), "deadline", "positive");
}

SUITE_CASE("a body cannot call what needs the whole mesh") {
  const auto mesh = line(2);
  const auto a = mx::shard<mx::spec<x>>(mesh, iota<int>(4));
  CHECK_ERROR(mx::shard_map(mesh, [&](auto& /*device*/) { mx::to_host(a); })(), "outside the body");
}

SUITE_CASE("values of other devices are refused", "[one-process]") {
  const auto mesh = line(2);
  const auto other = line(2);
  const auto a = mx::shard<mx::spec<x>>(mesh, iota<int>(4));
  const auto b = mx::shard<mx::spec<x>>(other, iota<int>(4));
  CHECK_ERROR(mx::shard_map([](auto& /*device*/, auto /*a*/, auto /*b*/) {})(a, b), "argument 1", "other devices");
  auto blocks = mx::per_device(mesh, [](auto& device) { return mx::zeros<int>(device, 1); });
  CHECK_ERROR(mx::shard_map(other, [&](auto& device) { blocks[device]; })(), "built on other devices");
  CHECK_ERROR(mx::shard_map<mx::spec<x>>(mesh, [&](auto& /*device*/) { return blocks[0]; })(), "device 1",
              "another device");
}

SUITE_CASE("callers on several threads take turns", "[one-process]") {
  const auto mesh = line(3);
  std::vector<int> visits(3);
  const auto visit = [&] {
    for (int i = 0; i < 50; ++i) {
      mx::shard_map(mesh, [&](auto& device) {
        ++visits[device.id()];
        swap_nothing(device);
      })();
    }
  };
  std::thread second(visit);
  visit();
  second.join();
  CHECK(visits == std::vector{100, 100, 100});
}

}  // namespace test::failures
