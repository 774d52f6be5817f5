#pragma once

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/summand.hpp>
#include <meshax/primitives/columns.hpp>
#include <meshax/primitives/move_rows.hpp>
#include <meshax/primitives/sums.hpp>
#include <meshax/primitives/unroll.hpp>

namespace meshax::detail {

/// The host may not have checked the offsets yet, so they are kept within the `ids`.
template <class T, int N>
struct pool_step {
  using sum = sum_of<T>;
  static constexpr int ids_in_flight = 4;

  pool_arrays<T> a;
  index_t ids;
  row_detour own;

  MESHAX_HOST_DEVICE void operator()(index_t bag, index_t lane, index_t lanes) const {
    const index_t start = a.offsets[bag];
    const index_t end = lesser(a.offsets[bag + 1], ids);
    const bool divides = a.averages && end - start > 1;
    for (index_t j = lane * N; j < a.width; j += lanes * N) {
      sum total[N] = {};
      sum block[N] = {};
      for (index_t i = start; i < end;) {
        MESHAX_DETAIL_ROLLED
        for (const index_t stop = lesser(i + block_terms, end); i < stop; i += ids_in_flight)
          add_rows(i, stop, j, block);
        for (int c = 0; c < N; ++c) carry(block[c], total[c]);
      }
      columns<T, N> result;
      for (int c = 0; c < N; ++c)
        result.at[c] = static_cast<T>(divides ? total[c] / static_cast<sum>(end - start) : total[c]);
      result.store(a.out + bag * a.out_stride + j);
    }
  }

  /// Loads several rows before it adds any.
  MESHAX_HOST_DEVICE void add_rows(index_t first, index_t stop, index_t j, sum (&block)[N]) const {
    const picked_rows<const std::byte> fetched{reinterpret_cast<const std::byte*>(a.rows),
                                               a.width * index_t{sizeof(T)}};
    id_index positions[ids_in_flight];
    sum factors[ids_in_flight];
    const T* rows[ids_in_flight];
    columns<T, N> values[ids_in_flight];
    for (int r = 0; r < ids_in_flight; ++r) {
      positions[r] = first + r < stop ? a.positions[first + r] : no_id;
      factors[r] = first + r < stop && a.factors != nullptr ? a.factors[first + r] : 1.0F;
    }
    for (int r = 0; r < ids_in_flight; ++r) rows[r] = reinterpret_cast<const T*>(own.resolve(fetched, positions[r]));
    for (int r = 0; r < ids_in_flight; ++r)
      values[r] = rows[r] == nullptr ? columns<T, N>{} : columns<T, N>::load(rows[r] + j);
    for (int r = 0; r < ids_in_flight; ++r) {
      for (int c = 0; c < N; ++c) block[c] += factors[r] * static_cast<sum>(values[r].at[c]);
    }
  }
};

template <class Platform, class T>
void pool_in_kernel(device_backend& backend, index_t bags, const pool_arrays<T>& arrays, index_t ids,
                    const row_detour& own) {
  with_columns(arrays.out, arrays.width | arrays.out_stride, [&]<int N>(std::integral_constant<int, N>) {
    for_each_row<Platform>(backend, bags, arrays.width / N, pool_step<T, N>{arrays, ids, own});
  });
}

}  // namespace meshax::detail
