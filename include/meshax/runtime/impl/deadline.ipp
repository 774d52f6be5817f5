#pragma once

#include <algorithm>
#include <thread>

#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

std::string deadline::complaint(std::string_view waiting) const {
  return concat("gave up after ", allowed_.count(), " ms ", waiting);
}

void poll_pace::pause(deadline::clock::duration waited) const {
  using std::chrono::microseconds;
  if (waited > awake) {
    std::this_thread::sleep_for(std::min<deadline::clock::duration>(waited / 2 + microseconds(20), longest_sleep));
  } else if (waited > microseconds(10)) {
    std::this_thread::yield();
  }
}

void poll_until(function_ref<bool()> done, watchdog watch, const poll_pace& pace) {
  if (done()) return;
  const auto start = deadline::clock::now();
  do {
    watch();
    pace.pause(deadline::clock::now() - start);
  } while (!done());
}

bool poll_for(std::chrono::milliseconds allowed, function_ref<bool()> done, const poll_pace& pace) {
  const deadline limit(allowed);
  bool came = false;
  poll_until([&] { return (came = done()) || limit.passed(); }, [] {}, pace);
  return came;
}

}  // namespace meshax::detail
