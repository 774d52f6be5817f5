#pragma once

#include <meshax/lookup/summand.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

/// Each id's gradient: a row of its own, or a multiple of its bag's.
template <class T>
struct id_gradients {
  const T* rows;
  index_t width;
  const id_index* bag_of = nullptr;
  const float* factors = nullptr;

  MESHAX_HOST_DEVICE const T* row(id_index i) const { return rows + (bag_of == nullptr ? i : bag_of[i]) * width; }
  MESHAX_HOST_DEVICE sum_of<T> factor(id_index i) const { return factors == nullptr ? 1.0F : factors[i]; }
};

}  // namespace meshax::detail
