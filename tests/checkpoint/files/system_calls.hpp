#pragma once

// This program defines the C library's calls that change files, so that a test can stop a save at any of them.

#include <string>
#include <vector>

namespace test::system_calls {

enum class fault { none, kill, no_space };

/// Starts counting calls from 0, and recording. Call number `at` meets the fault; a write gets half way first.
void arm(fault what = fault::none, int at = -1);

/// Returns the number of calls since arm.
int disarm();

struct event {
  std::string call;
  std::string path;
};

/// The calls of write, fsync, mkdir, rename and unlinkat between arm and disarm.
std::vector<event> events();

}  // namespace test::system_calls
