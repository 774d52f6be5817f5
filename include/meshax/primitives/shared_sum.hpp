#pragma once

#include <type_traits>

#include <meshax/primitives/atomics.hpp>

namespace meshax::detail {

/// A long sum of floats or doubles, to which the items of a step add in any order. It starts as zero bytes, and has
/// twice the precision of its terms.
template <class Platform, class T>
struct shared_sum {
  using atomics = step_atomics<Platform>;
  static constexpr bool keeps_rest = std::is_same_v<T, double>;

  double parts[keeps_rest ? 2 : 1];  // the sum, and what its roundings lost

  MESHAX_HOST_DEVICE void add(double term) {
    [[maybe_unused]] const double before = atomics::add(parts[0], term);
    if constexpr (keeps_rest) {
      const double after = before + term;
      const double taken = after - before;
      const double lost = (before - (after - taken)) + (term - taken);
      if (lost * 0 == 0) atomics::add(parts[1], lost);  // An infinite sum must not become NaN.
    }
  }

  MESHAX_HOST_DEVICE T rounded() {
    double sum = atomics::load(parts[0]);
    if constexpr (keeps_rest) sum += atomics::load(parts[1]);
    return static_cast<T>(sum);
  }
};

}  // namespace meshax::detail
