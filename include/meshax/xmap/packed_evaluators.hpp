#pragma once

// On a CPU, the arithmetic of floats runs on packs along the innermost level. Compilers vectorise the plain loop too,
// but often with half the width that the processor has.

#include <type_traits>

#include <meshax/map/host_loops.hpp>
#include <meshax/simd/math.hpp>
#include <meshax/xmap/evaluators.hpp>

namespace meshax::detail {

/// A leaf in memory that each tile of a pass uses in turn. `shift` is the offset of the current tile.
template <class T, class Order>
struct tile_leaf {
  using value_type = T;
  leaf<T, Order> values;
  const index_t* shift;

  leaf<T, Order> current() const {
    leaf<T, Order> moved = values;
    moved.origin -= *shift;
    return moved;
  }

  template <bool OnHost, class Levels, class Index>
  MESHAX_HOST_DEVICE T at(const Index& index) const {
    return *(values.template address<Levels>(index) - *shift);
  }
};

/// Whether `pack_at` gives packs of T, or a number that is the same in all lanes.
template <class T, class Order, class Evaluator>
inline constexpr bool gives_packs = false;
template <class T, class Order, class U>
inline constexpr bool gives_packs<T, Order, constant<U>> = number<U>;
template <std::floating_point T, class Order, class... A, bool Dense>
inline constexpr bool gives_packs<T, Order, leaf<T, axes<A...>, Dense>> =
    lane_value<T> && (leaf<T, axes<A...>, Dense>::template is_dense_along<Order> || !(is_last<A, Order> || ...));
template <std::floating_point T, class Order>
inline constexpr bool gives_packs<T, Order, tile_leaf<T, Order>> = lane_value<T>;
template <std::floating_point T, class Order, built_in_function F, class... Slots>
inline constexpr bool gives_packs<T, Order, fused<T, F, bundle<Slots...>>> =
    lane_value<T> && (gives_packs<T, Order, typename Slots::type> && ...);  // NOLINT(misc-redundant-expression)

inline namespace MESHAX_SIMD_NAMESPACE {

template <int Lanes, class Order, class T, class Index>
MESHAX_HOST_DEVICE T pack_at(const constant<T>& number, const Index& /*index*/) {
  return number.value;
}

template <int Lanes, class Order, class T, class Axes, bool Dense, class Index>
MESHAX_HOST_DEVICE auto pack_at(const leaf<T, Axes, Dense>& values, const Index& index) {
  if constexpr (leaf<T, Axes, Dense>::template is_dense_along<Order>) {
    return pack<T, Lanes>::load(values.template address<Order>(index));
  } else {
    return *values.template address<Order>(index);
  }
}

template <int Lanes, class Order, class T, class Index>
MESHAX_HOST_DEVICE auto pack_at(const tile_leaf<T, Order>& tile, const Index& index) {
  return pack<T, Lanes>::load(tile.values.template address<Order>(index) - *tile.shift);
}

MESHAX_PICKS_SIDE
template <int Lanes, class Order, class T, class F, class... Slots, class Index>
MESHAX_HOST_DEVICE auto pack_at(const fused<T, F, bundle<Slots...>>& values, const Index& index) {
  return values.function(pack_at<Lanes, Order>(item_in<Slots>(values.operands), index)...);
}

/// Writes the elements from `index` up to `stop` along the innermost level.
template <class Order, class Evaluator, class Leaf, int Depth>
void write_packs([[maybe_unused]] const Evaluator& values, [[maybe_unused]] const Leaf& to,
                 [[maybe_unused]] nest_index<Depth> index, [[maybe_unused]] index_t stop) {
#ifndef __CUDA_ARCH__  // nvcc's pass for the GPU has no vector types
  using T = typename Leaf::value_type;
  constexpr int lanes = 2 * int{MESHAX_SIMD_BYTES / sizeof(T)};  // two chains of work for the processor to interleave
  index_t& i = index.at[Depth - 1];
  for (; i + lanes <= stop; i += lanes)
    pack<T, lanes>(pack_at<lanes, Order>(values, index)).store(to.template address<Order>(index));
  MESHAX_INDEPENDENT_LOOP
  for (; i < stop; ++i) *to.template address<Order>(index) = static_cast<T>(values.template at<true, Order>(index));
#endif
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail
