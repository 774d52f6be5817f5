#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "support/machine.hpp"

namespace test {

using mx::index_t;

struct i : mx::axis<"i"> {};
struct j : mx::axis<"j"> {};
struct k : mx::axis<"k"> {};

template <class T>
std::vector<T> random_values(index_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(static_cast<int>(random() % 19) - 9);
  return values;
}

template <class T>
auto replicated(const grid_mesh& mesh, const std::vector<T>& values, index_t rows, index_t columns) {
  return mx::shard<mx::spec<mx::none, mx::none>>(mesh, matrix(values, rows, columns));
}

inline void check_close(const std::vector<float>& actual, const std::vector<double>& expected) {
  CHECK(std::ranges::equal(actual, expected,
                           [](double a, double b) { return std::abs(a - b) <= 2e-6 + 2e-5 * std::abs(b); }));
}

inline std::vector<double> serial_softmax(const std::vector<float>& values, index_t columns) {
  std::vector<double> result(values.size());
  for (index_t first = 0; first < std::ssize(values); first += columns) {
    double sum = 0;
    for (index_t c = 0; c < columns; ++c) sum += std::exp(double{values[first + c]});
    for (index_t c = 0; c < columns; ++c) result[first + c] = std::exp(double{values[first + c]}) / sum;
  }
  return result;
}

/// A random mesh, sizes that may be zero or smaller than it, and chunk sizes for the axes i, j and k.
struct random_case {
  std::mt19937 random;
  grid_mesh mesh = grid(1 + static_cast<int>(below(3)), 1 + static_cast<int>(below(2)));
  index_t ni = below(9);
  index_t nj = below(2) == 0 ? below(5) : 60 + below(20);
  index_t nk = below(9);
  mx::in_chunks<i> loop_i{below(5)};
  mx::in_chunks<j> loop_j{nj < 5 ? below(3) : 17 * below(4)};
  mx::in_chunks<k> loop_k{below(5)};

  explicit random_case(unsigned seed) : random(seed) {}
  index_t below(int limit) { return static_cast<index_t>(random() % limit); }
};

inline const unsigned random_cases = simulated ? 12 : 60;

}  // namespace test
