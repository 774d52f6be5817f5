#pragma once

#include <algorithm>

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/cpu/add_scaled.hpp>
#include <meshax/lookup/cpu/key_positions.hpp>
#include <meshax/lookup/summand.hpp>

namespace meshax::detail {

template <class T>
void pool_on_host(ring_state& ring, const routing_state& routing, index_t bags, pool_arrays<T> a) {
  using sum = sum_of<T>;
  auto* total = ring.grouping.reserve<sum>(a.width + routing.ids + 1);
  auto* positions = reinterpret_cast<id_index*>(total + a.width);
  find_positions(routing, positions);
  constexpr index_t ahead = 16;
  for (index_t bag = 0; bag < bags; ++bag) {
    std::fill_n(total, a.width, sum{0});
    for (index_t i = a.offsets[bag]; i < a.offsets[bag + 1]; ++i) {
      if (i + ahead < routing.ids) prefetch_bytes(a.rows + positions[i + ahead] * a.width, ring.row_bytes);
      add_scaled<sum>(total, a.rows + positions[i] * a.width, a.factors == nullptr ? 1.0F : a.factors[i], a.width);
    }
    std::transform(total, total + a.width, a.out + bag * a.width, [](sum value) { return static_cast<T>(value); });
  }
}

}  // namespace meshax::detail
