#pragma once

#include <cstdint>
#include <iterator>
#include <numeric>

#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

/// A count that many items add to. It is spread, so that no word takes many atomic additions.
struct shared_count {
  std::uint64_t words[16];

  std::uint64_t total() const { return std::accumulate(&words[0], &words[0] + std::size(words), std::uint64_t{0}); }
};

/// Relaxed atomics between the items of one step. A CPU device is one thread, and needs none.
template <class Platform>
struct step_atomics {
  template <class T>
  MESHAX_HOST_DEVICE static T load(T& value) {
    if constexpr (Platform::on_host) {
      return value;
    } else {
      return Platform::kernels::load(value);
    }
  }

  /// Returns what `value` held, which is `expected` if it now holds `desired`.
  template <class T>
  MESHAX_HOST_DEVICE static T compare_exchange(T& value, T expected, T desired) {
    if constexpr (Platform::on_host) {
      const T held = value;
      if (held == expected) value = desired;
      return held;
    } else {
      return Platform::kernels::compare_exchange(value, expected, desired);
    }
  }

  /// Returns the count before.
  MESHAX_HOST_DEVICE static id_index increment(id_index& value) {
    if constexpr (Platform::on_host) {
      return value++;
    } else {
      return Platform::kernels::add(value, id_index{1});
    }
  }

  /// Returns what `value` held.
  template <class T>
  MESHAX_HOST_DEVICE static T add(T& value, T amount) {
    if constexpr (Platform::on_host) {
      const T held = value;
      value += amount;
      return held;
    } else {
      return Platform::kernels::add(value, amount);
    }
  }

  /// Adds one.
  MESHAX_PICKS_SIDE
  MESHAX_HOST_DEVICE static void count(shared_count& value) {
    if constexpr (Platform::on_host) {
      ++value.words[0];
    } else {
      Platform::kernels::count(value.words);
    }
  }

  /// Returns what `value` held just before, which is less than `least` if it was replaced.
  template <class T>
  MESHAX_HOST_DEVICE static T raise(T& value, T least) {
    T held = load(value);
    while (held < least) {
      const T seen = compare_exchange(value, held, least);
      if (seen == held) break;
      held = seen;
    }
    return held;
  }
};

}  // namespace meshax::detail
