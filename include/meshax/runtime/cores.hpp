#pragma once

#ifdef __linux__
#include <sched.h>
#endif

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// The cores that this thread may run on, which a launcher or a container can make fewer than the machine's.
MESHAX_INLINE int usable_cores();

/// The core that this thread is on, or -1 where that is unknown.
inline int current_core() {
#ifdef __linux__
  return sched_getcpu();
#else
  return -1;
#endif
}

/// If this thread is on `core`, moves it to another that it may use. Its affinity ends as it began.
MESHAX_INLINE void leave_core(int core);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/cores.ipp>
#endif
