#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace test {

/// One line of a file of cases. README.md describes the fields. Lists of axes are joined: "yx".
struct reference_case {
  int line = 0;
  std::array<int, 2> mesh{};
  std::string op;
  std::array<std::int64_t, 2> shape{};

  std::array<std::string, 2> spec;
  std::vector<std::array<std::array<std::int64_t, 2>, 2>> blocks;
  std::vector<int> replica_ids;

  std::string axes;
  std::vector<std::vector<float>> inputs;
  std::vector<std::vector<float>> outputs;
  std::vector<std::int64_t> out_shape;
  bool tiled = false;
  int dimension = 0;  // axis, scatter_dimension or split_axis
  int concat_axis = 0;
  std::vector<std::pair<int, int>> perm;
};

/// The file that MESHAX_CASES names, or else the project's own. Throws if it cannot be read.
std::vector<reference_case> read_cases();

}  // namespace test
