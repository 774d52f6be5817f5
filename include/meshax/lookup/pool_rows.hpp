#pragma once

// Combines the fetched rows, one for each key, into one for each bag. No row for each id is ever written.

#include <algorithm>

#include <meshax/lookup/bags.hpp>
#include <meshax/lookup/routing.hpp>
#include <meshax/lookup/summand.hpp>
#include <meshax/primitives/columns.hpp>

namespace meshax::detail {

template <class T>
struct pool_arrays {
  T* out;
  const T* rows;
  index_t width;
  const id_index* positions;  // of each id's key
  const id_index* offsets;
  const float* factors;
};

/// On a CPU, writes the position of each id's key. `positions` has room for one more. Links lead backwards, so one
/// backward sweep hands each position on, where following the chains would wait for every link.
inline void find_positions(const routing_state& routing, id_index* positions) {
  const auto* heads = routing.heads.as<id_index>();
  const auto* links = routing.links.as<id_index>();
  const auto spare = static_cast<id_index>(routing.ids);
  for (index_t k = 0; k < routing.wanted.total(); ++k) positions[heads[k]] = static_cast<id_index>(k);
  for (id_index i = spare; i-- > 0;) positions[std::min(links[i], spare)] = positions[i];
}

/// `to` += `factor` * `from`.
template <class Sum, class T>
void add_scaled(Sum* __restrict to, const T* __restrict from, Sum factor, index_t width) {
  constexpr int block = 16;  // a fixed length vectorises at -O2 as well
  index_t j = 0;
  for (; j + block <= width; j += block) {
    for (int c = 0; c < block; ++c) to[j + c] += factor * static_cast<Sum>(from[j + c]);
  }
  for (; j < width; ++j) to[j] += factor * static_cast<Sum>(from[j]);
}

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

template <class Platform, class T>
void pool_rows(ring_state& ring, const routing_state& routing, const bags_state& bags, T* out, index_t width) {
  const pool_arrays<T> arrays{out,
                              ring.fetched.as<T>(),
                              width,
                              routing.links.as<id_index>(),
                              bags.offsets.as<id_index>(),
                              bags.factors.as<float>()};
  if constexpr (Platform::on_host) {
    pool_on_host(ring, routing, bags.bags, arrays);
  } else {
    with_columns(out, width, [&]<int N>(std::integral_constant<int, N>) {
      for_each_row<Platform>(*ring.device->backend(), bags.bags, width / N, pool_step<T, N>{arrays});
    });
  }
}

}  // namespace meshax::detail
