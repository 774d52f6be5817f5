#pragma once

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/summand.hpp>
#include <meshax/primitives/columns.hpp>

namespace meshax::detail {

template <class T, int N>
struct pool_step {
  pool_arrays<T> a;

  MESHAX_HOST_DEVICE void operator()(index_t bag, index_t lane, index_t lanes) const {
    using sum = sum_of<T>;
    for (index_t j = lane * N; j < a.width; j += lanes * N) {
      sum total[N] = {};
      for (index_t i = a.offsets[bag]; i < a.offsets[bag + 1]; ++i) {
        const auto values = columns<T, N>::load(a.rows + a.positions[i] * a.width + j);
        const sum factor = a.factors == nullptr ? 1.0F : a.factors[i];
        for (int c = 0; c < N; ++c) total[c] += factor * static_cast<sum>(values.at[c]);
      }
      columns<T, N> result;
      for (int c = 0; c < N; ++c) result.at[c] = static_cast<T>(total[c]);
      result.store(a.out + bag * a.width + j);
    }
  }
};

template <class Platform, class T>
void pool_in_kernel(device_backend& backend, index_t bags, const pool_arrays<T>& arrays) {
  with_columns(arrays.out, arrays.width, [&]<int N>(std::integral_constant<int, N>) {
    for_each_row<Platform>(backend, bags, arrays.width / N, pool_step<T, N>{arrays});
  });
}

}  // namespace meshax::detail
