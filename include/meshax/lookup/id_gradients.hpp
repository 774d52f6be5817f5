#pragma once

#include <limits>

#include <meshax/lookup/summand.hpp>
#include <meshax/primitives/columns.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

inline constexpr float unclipped = std::numeric_limits<float>::infinity();

/// `value`, kept within plus or minus `limit`. NaN stays.
template <class Sum>
MESHAX_HOST_DEVICE Sum clipped(Sum value, float limit) {
  const auto most = static_cast<Sum>(limit);
  return value > most ? most : value < -most ? -most : value;
}

/// Each id's gradient: a row of its own, or a multiple of its bag's.
template <class T>
struct id_gradients {
  using value_type = T;

  const T* rows;
  index_t width;
  const id_index* bag_of = nullptr;
  const float* factors = nullptr;
  const id_index* mean_offsets = nullptr;  // of the bags, if they are averaged
  index_t stride = width;                  // from one row to the next
  float limit = unclipped;                 // on each element of a row, before its factor

  /// On a GPU, no_id if the bags' offsets are wrong, which the host has yet to learn.
  MESHAX_HOST_DEVICE id_index row_number(id_index i) const { return bag_of == nullptr ? i : bag_of[i]; }
  MESHAX_HOST_DEVICE const T* row(id_index i) const { return rows + row_number(i) * stride; }
  template <int N>
  MESHAX_HOST_DEVICE columns<T, N> load(id_index number, index_t j) const {
    return columns<T, N>::load(rows + number * stride + j);
  }
  MESHAX_HOST_DEVICE sum_of<T> factor(id_index i) const {
    if (mean_offsets != nullptr)
      return 1 / static_cast<sum_of<T>>(mean_offsets[bag_of[i] + 1] - mean_offsets[bag_of[i]]);
    return factors == nullptr ? 1.0F : factors[i];
  }
};

}  // namespace meshax::detail
