#pragma once

// Each collective that can go in rounds, on a line of any length, with its answer.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/machine.hpp"

namespace test::each_collective {

using mx::index_t;
using line_device = mx::device<line_mesh>;
using numbers = std::vector<std::uint32_t>;

/// Neither commutes nor associates, so only a fold from the first device to the last gives the answer.
struct chained {
  MESHAX_HOST_DEVICE std::uint32_t operator()(std::uint32_t a, std::uint32_t b) const { return 3 * a + b; }
};

inline std::uint32_t value(index_t device, index_t i) { return static_cast<std::uint32_t>(device * 1009 + i * 7 + 1); }

inline numbers listed(index_t count, const std::function<std::uint32_t(index_t)>& at) {
  numbers all(count);
  for (index_t i = 0; i < count; ++i) all[i] = at(i);
  return all;
}

inline std::uint32_t sum_below(index_t devices, index_t i) {
  return static_cast<std::uint32_t>(devices * (devices - 1) / 2 * 1009 + devices * value(0, i));
}

inline auto matrix_on(line_device& device, index_t rows, index_t columns) {
  const numbers mine = listed(rows * columns, [&](index_t i) { return value(device.id(), i); });
  return mx::to_device(device, matrix(mine, rows, columns));
}

/// Runs one collective on blocks of `rows` by about `columns`, and says whether this device's result is right.
using check = bool (*)(line_device& device, index_t rows, index_t columns);

inline bool sum(line_device& device, index_t rows, index_t columns) {
  return mx::to_host(device, mx::psum<x>(device, matrix_on(device, rows, columns))).to_vector() ==
         listed(rows * columns, [&](index_t i) { return sum_below(mx::axis_size<x>(device), i); });
}

/// The result is wider than what travels.
inline bool count(line_device& device, index_t rows, index_t columns) {
  mx::host_array<bool, 1> flags(rows * columns);
  for (index_t i = 0; i < rows * columns; ++i) flags(i) = device.id() <= i % 4;
  const auto counts = mx::to_host(device, mx::psum<x>(device, mx::to_device(device, flags.view())));
  for (index_t i = 0; i < rows * columns; ++i) {
    if (counts(i) != std::min<index_t>(i % 4 + 1, mx::axis_size<x>(device))) return false;
  }
  return true;
}

inline bool fold(line_device& device, index_t rows, index_t columns) {
  const auto answer = [&](index_t i) {
    std::uint32_t total = value(0, i);
    for (int id = 1; id < mx::axis_size<x>(device); ++id) total = chained{}(total, value(id, i));
    return total;
  };
  return mx::to_host(device, mx::preduce<x>(device, matrix_on(device, rows, columns), chained{})).to_vector() ==
         listed(rows * columns, answer);
}

inline bool scatter(line_device& device, index_t rows, index_t columns) {
  const int n = mx::axis_size<x>(device);
  const mx::interval mine = mx::block_interval(columns, n, device.id());
  const auto sums = mx::psum_scatter<x>(device, matrix_on(device, rows, columns), mx::along{1}, mx::tiled);
  return mx::to_host(device, sums).to_vector() == listed(rows * mine.size(), [&](index_t i) {
           return sum_below(n, i / mine.size() * columns + mine.start + i % mine.size());
         });
}

inline bool gather(line_device& device, index_t rows, index_t columns) {
  const index_t each = rows * columns;
  return mx::to_host(device, mx::all_gather<x>(device, matrix_on(device, rows, columns))).to_vector() ==
         listed(each * mx::axis_size<x>(device), [&](index_t i) { return value(i / each, i % each); });
}

/// Every third device has nothing.
inline bool gather_uneven(line_device& device, index_t rows, index_t columns) {
  numbers answer;
  for (index_t row = 0; row < rows; ++row) {
    for (int id = 0; id < mx::axis_size<x>(device); ++id) {
      const index_t width = id % 3 * columns;
      for (index_t j = 0; j < width; ++j) answer.push_back(value(id, row * width + j));
    }
  }
  const auto joined = mx::all_gather_v<x>(device, matrix_on(device, rows, device.id() % 3 * columns), mx::along{1});
  return mx::to_host(device, joined).to_vector() == answer;
}

inline bool broadcast(line_device& device, index_t rows, index_t columns) {
  const int source = mx::axis_size<x>(device) * 2 / 3;
  return mx::to_host(device, mx::pbroadcast<x>(device, matrix_on(device, rows, columns), source)).to_vector() ==
         listed(rows * columns, [&](index_t i) { return value(source, i); });
}

inline bool scan(line_device& device, index_t rows, index_t columns) {
  return mx::to_host(device, mx::pscan<x>(device, matrix_on(device, rows, columns))).to_vector() ==
         listed(rows * columns, [&](index_t i) { return sum_below(device.id() + 1, i); });
}

/// Two folds of one shape. Every other device starts the first, and waits for it only after the second.
inline bool overlapped(line_device& device, index_t rows, index_t columns) {
  const auto values = matrix_on(device, rows, columns);
  const auto zeros = mx::zeros<std::uint32_t>(device, rows, columns);
  const auto listing = [&](const auto& sums) { return mx::to_host(device, sums).to_vector(); };
  const numbers answer = listed(rows * columns, [&](index_t i) { return sum_below(mx::axis_size<x>(device), i); });
  if (device.id() % 2 == 0) {
    const numbers first = listing(mx::psum<x>(device, values));
    return listing(mx::psum<x>(device, zeros)) == numbers(answer.size()) && first == answer;
  }
  auto started = mx::psum<x>(device, values, mx::async);
  const numbers second = listing(mx::psum<x>(device, zeros));
  return listing(started.wait()) == answer && second == numbers(answer.size());
}

struct named_check {
  const char* name;
  check passes;
  int calls;  // collectives and exchanges of lengths
};

inline constexpr named_check all[] = {{"psum", sum, 1},
                                      {"psum of bools", count, 1},
                                      {"preduce", fold, 1},
                                      {"psum_scatter", scatter, 1},
                                      {"all_gather", gather, 1},
                                      {"all_gather_v", gather_uneven, 2},
                                      {"pbroadcast", broadcast, 1},
                                      {"pscan", scan, 1},
                                      {"overlapped psums", overlapped, 2}};

}  // namespace test::each_collective
