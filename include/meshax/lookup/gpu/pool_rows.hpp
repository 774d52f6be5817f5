#pragma once

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/summand.hpp>
#include <meshax/primitives/columns.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax::detail {

template <class T, int N>
struct pool_step {
  pool_arrays<T> a;

  MESHAX_HOST_DEVICE void operator()(index_t bag, index_t lane, index_t lanes) const {
    using sum = sum_of<T>;
    const index_t start = a.offsets[bag];
    const index_t end = a.offsets[bag + 1];
    const bool divides = a.averages && end - start > 1;
    for (index_t j = lane * N; j < a.width; j += lanes * N) {
      sum total[N] = {};
      sum block[N] = {};
      for (index_t i = start; i < end;) {
        for (const index_t stop = lesser(i + block_terms, end); i < stop; ++i) {
          const auto values = columns<T, N>::load(a.rows + a.positions[i] * a.width + j);
          const sum factor = a.factors == nullptr ? 1.0F : a.factors[i];
          for (int c = 0; c < N; ++c) block[c] += factor * static_cast<sum>(values.at[c]);
        }
        for (int c = 0; c < N; ++c) carry(block[c], total[c]);
      }
      columns<T, N> result;
      for (int c = 0; c < N; ++c)
        result.at[c] = static_cast<T>(divides ? total[c] / static_cast<sum>(end - start) : total[c]);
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
