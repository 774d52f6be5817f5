#pragma once

#include <algorithm>

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/cpu/add_scaled.hpp>
#include <meshax/lookup/cpu/ids_by_key.hpp>
#include <meshax/lookup/summand.hpp>

namespace meshax::detail {

template <class T>
void pool_on_host(ring_state& ring, const routing_state& routing, index_t bags, pool_arrays<T> a) {
  using sum = sum_of<T>;
  auto* total = ring.grouping.reserve<sum>(2 * a.width + routing.ids);
  sum* block = total + a.width;
  auto* positions = reinterpret_cast<id_index*>(block + a.width);
  find_positions(routing, positions);
  const auto add_rows = [&](sum* to, index_t first, index_t stop) {
    constexpr index_t ahead = 16;
    for (index_t i = first; i < stop; ++i) {
      if (i + ahead < routing.ids) prefetch_bytes(a.rows + positions[i + ahead] * a.width, ring.row_bytes);
      add_scaled<sum>(to, a.rows + positions[i] * a.width, a.factors == nullptr ? 1.0F : a.factors[i], a.width);
    }
  };
  for (index_t bag = 0; bag < bags; ++bag) {
    const index_t start = a.offsets[bag];
    const index_t stop = a.offsets[bag + 1];
    std::fill_n(total, a.width, sum{0});
    add_in_blocks(total, block, a.width, start, stop, add_rows);
    T* out = a.out + bag * a.out_stride;
    if (a.averages && stop - start > 1) {
      const auto length = static_cast<sum>(stop - start);
      std::transform(total, total + a.width, out, [length](sum value) { return static_cast<T>(value / length); });
    } else {
      std::transform(total, total + a.width, out, [](sum value) { return static_cast<T>(value); });
    }
  }
}

}  // namespace meshax::detail
