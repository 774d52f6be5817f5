#pragma once

// What the twins in twins.py gave. The reader is apart so that nvcc never compiles it.

#include <cstdint>
#include <string>
#include <vector>

namespace test::ports {

/// One array of a program's results. A complex number is two values.
struct array_values {
  std::vector<std::int64_t> shape;
  std::vector<double> values;
  bool integers = false;
};

/// How `results` differ from the twin's, or nothing. Integers must be equal, and floats equal but for rounding.
std::string difference_from_jax(const std::string& program, const std::vector<array_values>& results);

std::vector<std::string> programs_in_jax();

}  // namespace test::ports
