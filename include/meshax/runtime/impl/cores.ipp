#pragma once

#include <algorithm>
#include <thread>

#include <meshax/runtime/cores.hpp>

namespace meshax::detail {

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void leave_core([[maybe_unused]] int core) {
#ifdef __linux__
  cpu_set_t allowed;
  if (core < 0 || current_core() != core || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) sched_setaffinity(0, sizeof(allowed), &allowed);
#endif
}

}  // namespace meshax::detail
