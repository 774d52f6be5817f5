#pragma once

#include <cstdint>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// For a >= 0 and b > 0. Does not overflow.
MESHAX_HOST_DEVICE constexpr index_t ceil_div(index_t a, index_t b) { return a / b + (a % b != 0 ? 1 : 0); }

MESHAX_HOST_DEVICE constexpr index_t round_up(index_t a, index_t b) { return ceil_div(a, b) * b; }

// std::min and std::max are host functions.
MESHAX_HOST_DEVICE constexpr index_t lesser(index_t a, index_t b) { return a < b ? a : b; }
MESHAX_HOST_DEVICE constexpr index_t greater(index_t a, index_t b) { return a < b ? b : a; }

/// The least i from `first` to `last` for which `holds(i)`, by bisection. It is taken to hold for `last`.
MESHAX_PICKS_SIDE
template <class Holds>
MESHAX_HOST_DEVICE index_t first_where(index_t first, index_t last, const Holds& holds) {
  while (first < last) {
    const index_t middle = (first + last) >> 1;
    if (holds(middle)) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

/// SplitMix64's finaliser: every input bit reaches every output bit.
MESHAX_HOST_DEVICE constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

/// A hash of a sequence of integers.
template <class... Values>
constexpr std::uint64_t fingerprint(Values... values) {
  std::uint64_t hash = 0;
  ((hash = mix(hash + static_cast<std::uint64_t>(values) + 0x9e3779b97f4a7c15ULL)), ...);
  return hash;
}

}  // namespace meshax::detail
