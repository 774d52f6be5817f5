#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "checkpoint/folder.hpp"

namespace test {

/// The wait status of a child process that runs `body`.
inline int status_of_child(mx::detail::function_ref<int()> body) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      _exit(body());
    } catch (...) {
      _exit(EXIT_FAILURE);
    }
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status;
}

}  // namespace test
