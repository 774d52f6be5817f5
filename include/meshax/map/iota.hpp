#pragma once

// An argument of a map that gives each element its index, and takes no memory.

#include <type_traits>

#include <meshax/core/layout.hpp>
#include <meshax/map/operand.hpp>

namespace meshax {
namespace detail {

struct index_range {
  interval indices;
};

template <class X>
concept index_argument = std::is_same_v<std::remove_const_t<X>, index_range>;

MESHAX_INLINE dims shape_of(const index_range& range);

template <class Dims>
struct iota_operand {
  using element_type = const index_t;
  using extents_type = cuda::std::extents<index_t>;
  static constexpr int rank = 0;
  static constexpr int level = Dims::level_of(0);
  static constexpr stepping step_kind = level == Dims::depth - 1 ? stepping::unit : stepping::still;

  index_t first;

  MESHAX_HOST_DEVICE index_t at(const nest_index<Dims::depth>& index) const { return first + index.at[level]; }
  index_t view_at(const nest_index<Dims::depth>& index) const { return at(index); }
  static extents_type shape() { return {}; }
};

template <class Operand>
inline constexpr bool is_iota_operand = false;
template <class Dims>
inline constexpr bool is_iota_operand<iota_operand<Dims>> = true;

}  // namespace detail

/// As an input of vmap or pmap, the numbers from `indices.start` up to `indices.stop`.
MESHAX_HOST_DEVICE constexpr detail::index_range iota(interval indices) { return {indices}; }

/// The numbers from zero up to `count`.
MESHAX_HOST_DEVICE constexpr detail::index_range iota(index_t count) { return {{0, count}}; }

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/iota.ipp>
#endif
