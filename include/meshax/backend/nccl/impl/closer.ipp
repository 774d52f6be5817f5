#pragma once

#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include <meshax/backend/gpu/graph/capture.hpp>
#include <meshax/backend/nccl/closer.hpp>
#include <meshax/runtime/at_exit.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

inline constexpr poll_pace closer_pace{.awake{}, .longest_sleep = std::chrono::milliseconds(1)};

void closer::start(int ordinal, const std::function<void()>& close) noexcept {
  if (of_process().process.exchange(getpid()) == 0) {
    // CUDA has registered its own handler by now, so this one runs first. A thread that is still there afterwards is
    // waiting for another process, and not using CUDA.
    call_at_exit<at_exit>();
  }
  *stage_ = stage::starting;
  ++of_process().running;
  const auto run = [now = stage_, close] {
    *now = stage::closing;
    {
      const beside_captures scope;
      close();
    }
    *now = stage::ended;
    --of_process().running;
  };
  try {
    std::thread([ordinal, run] {
      ignore_cuda(cudaSetDevice(ordinal));  // or a context would be made on GPU 0
      run();
    }).detach();
  } catch (const std::system_error&) {
    run();
  }
  poll_for(std::chrono::seconds(1), [&] { return *stage_ != stage::starting; }, closer_pace);
}

void closer::at_exit(int status) {
  using std::chrono::milliseconds;
  const milliseconds orderly(status == 0 ? of_process().patience.load() : 0);
  if (of_process().process == getpid()) wait_for_all(std::max(orderly, milliseconds(1000)));
}

void closer::wait_at_most(std::chrono::milliseconds allowed) const {
  poll_for(allowed, [&] { return *stage_ == stage::ended; }, closer_pace);
}

bool closer::wait_for_all(std::chrono::milliseconds allowed) {
  return poll_for(allowed, [] { return of_process().running == 0; }, closer_pace);
}

}  // namespace meshax::detail
