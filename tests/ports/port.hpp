#pragma once

// PORT(name) { ... } defines a program, which returns host arrays. compare.cpp runs them all.

#include <iterator>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "expected.hpp"
#include "support/machine.hpp"

namespace test::ports {

/// A program's host arrays, in the order of JAX's leaves.
struct results {
  std::vector<array_values> arrays;

  template <class... Trees>
  results(const Trees&... trees) {
    (mx::tree_map([this](const auto& array) { this->add(array); }, trees), ...);
  }

  template <class T, std::size_t Rank>
  void add(const mx::host_array<T, Rank>& array) {
    array_values& flat = arrays.emplace_back();
    flat.integers = std::is_integral_v<T>;
    for (int d = 0; d < static_cast<int>(Rank); ++d) flat.shape.push_back(array.extent(d));
    for (const T& value : array) {
      if constexpr (std::is_arithmetic_v<T>) {
        flat.values.push_back(static_cast<double>(value));
      } else {
        flat.values.insert(flat.values.end(), {value.real(), value.imag()});
      }
    }
  }
};

inline std::map<std::string, results (*)()> programs;

/// A program's input: numbers between -1 and 1, with the same bits as the twin's.
template <class... I>
mx::host_array<float, sizeof...(I)> sample(int seed, I... extents) {
  mx::host_array<float, sizeof...(I)> values(extents...);
  mx::random::uniform(mx::random::key(seed), mx::into(values), -1, 1);
  return values;
}

/// The weights and biases of dense layers between those widths.
inline auto sample_layers(const std::vector<int>& widths) {
  std::vector<std::pair<mx::host_array<float, 2>, mx::host_array<float, 1>>> layers;
  for (int l = 1; l < std::ssize(widths); ++l)
    layers.emplace_back(sample(10 + l, widths[l - 1], widths[l]), sample(20 + l, widths[l]));
  return layers;
}

using mx::none;
using mx::spec;

}  // namespace test::ports

#define PORT(name)                                                        \
  inline results name();                                                  \
  inline const bool name##_listed = programs.emplace(#name, name).second; \
  inline results name()
