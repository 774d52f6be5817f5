#pragma once

#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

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
  MESHAX_HOST_DEVICE static id_index compare_exchange(id_index& value, id_index expected, id_index desired) {
    if constexpr (Platform::on_host) {
      const id_index held = value;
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

  MESHAX_HOST_DEVICE static void raise(id_index& value, id_index least) {
    for (id_index held = load(value); held < least;) held = compare_exchange(value, held, least);
  }
};

}  // namespace meshax::detail
