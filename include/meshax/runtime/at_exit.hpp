#pragma once

#include <cstdlib>

namespace meshax::detail {

/// As std::atexit, with the exit status. Only glibc tells that, so elsewhere it is 0.
template <void (*Handler)(int status)>
void call_at_exit() {
#ifdef __GLIBC__
  (void)on_exit([](int status, void* /*extra*/) { Handler(status); }, nullptr);
#else
  (void)std::atexit([] { Handler(0); });
#endif
}

}  // namespace meshax::detail
