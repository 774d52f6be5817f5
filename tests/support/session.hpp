#pragma once

// What a test program's cases and its `main` share.

#include <cstdlib>
#include <map>
#include <string>

namespace test {

inline const char* setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

/// The exit status that ctest reports as a skipped test.
inline constexpr int skipped_status = 77;

/// A filter that leaves out the cases that these devices cannot run, or null.
inline const char* left_out = nullptr;

/// The cases that could not show what they were run for, each with the reason. A program that has some, and no failure,
/// lists them and ends as skipped.
inline std::map<std::string, std::string> skipped_cases;

}  // namespace test
