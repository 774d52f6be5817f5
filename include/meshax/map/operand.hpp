#pragma once

// Nested maps form one nest of loops, with the outermost map as level 0. An operand turns an index of the nest into
// what the function gets for one argument. Everything here is usable in a kernel.

#include <cstddef>
#include <type_traits>
#include <utility>

#include <meshax/core/bundle.hpp>
#include <meshax/core/view.hpp>
#include <meshax/map/options.hpp>

namespace meshax::detail {

template <int Depth>
struct nest_index {
  index_t at[Depth];
};

template <int Depth>
struct nest_box {
  nest_index<Depth> start;
  nest_index<Depth> stop;

  MESHAX_HOST_DEVICE index_t size(int level) const { return stop.at[level] - start.at[level]; }

  MESHAX_HOST_DEVICE index_t count() const {
    index_t product = 1;
    for (int level = 0; level < Depth; ++level) product *= size(level);
    return product;
  }

  /// Element `i`, with the innermost level changing fastest.
  MESHAX_HOST_DEVICE nest_index<Depth> locate(index_t i) const {
    nest_index<Depth> index = start;
    for (int level = Depth - 1; level > 0; --level) {
      const index_t rest = i / size(level);
      index.at[level] += i - rest * size(level);
      i = rest;
    }
    index.at[0] += i;
    return index;
  }
};

/// For each level, the dimension of an array that it maps, or `broadcast`.
template <int... D>
struct mapped_dims {
  static constexpr int depth = sizeof...(D);
  static constexpr int count = (0 + ... + (D != broadcast ? 1 : 0));

  MESHAX_HOST_DEVICE static constexpr int of_level(int level) {
    const int dimensions[] = {D..., broadcast};
    return dimensions[level];
  }

  /// The level that maps dimension `d`, or -1.
  MESHAX_HOST_DEVICE static constexpr int level_of(int d) {
    for (int level = 0; level < depth; ++level) {
      if (of_level(level) == d) return level;
    }
    return -1;
  }

  /// The `k`th of the dimensions that no level maps.
  MESHAX_HOST_DEVICE static constexpr int kept(int k) {
    int d = 0;
    while (level_of(d) >= 0 || k-- > 0) ++d;
    return d;
  }

  MESHAX_HOST_DEVICE static constexpr bool within(int first, int last) {
    return ((D == broadcast || (first <= D && D < last)) && ...);
  }
};

/// What types say of the distance between neighbours along the innermost level.
enum class stepping {
  still,   ///< zero: the level does not map the array
  packed,  ///< the size of a slice, which is dense and row-major
  unit,    ///< one
  strided
};

template <class T, class Mapping, int Depth, stepping Step>
struct array_operand {
  using element_type = T;
  using extents_type = typename Mapping::extents_type;
  using slice_type = cuda::std::mdspan<T, extents_type, typename Mapping::layout_type>;
  static constexpr int rank = static_cast<int>(extents_type::rank());
  static constexpr stepping step_kind = Step;

  T* data;
  index_t steps[Depth];
  Mapping slice;

  MESHAX_HOST_DEVICE index_t step() const {
    if constexpr (Step == stepping::packed) {
      return static_cast<index_t>(slice.required_span_size());
    } else {
      return Step == stepping::still ? 0 : Step == stepping::unit ? 1 : steps[Depth - 1];
    }
  }

  MESHAX_HOST_DEVICE T* address(const nest_index<Depth>& index) const {
    T* row = data;
    for (int level = 0; level + 1 < Depth; ++level) row += index.at[level] * steps[level];
    return row + index.at[Depth - 1] * step();
  }

  MESHAX_HOST_DEVICE slice_type view_at(const nest_index<Depth>& index) const { return {address(index), slice}; }

  MESHAX_HOST_DEVICE std::conditional_t<rank == 0, T&, slice_type> at(const nest_index<Depth>& index) const {
    if constexpr (rank == 0) {
      return *address(index);
    } else {
      return view_at(index);
    }
  }

  const extents_type& shape() const { return slice.extents(); }
};

/// An argument that is no array.
template <class V>
struct value_operand {
  using element_type = V;
  static constexpr int rank = 0;
  static constexpr stepping step_kind = stepping::still;

  V value;

  template <class Index>
  MESHAX_HOST_DEVICE const V& at(const Index& /*index*/) const {
    return value;
  }
  template <class Index>
  const V& view_at(const Index& /*index*/) const {
    return value;
  }
  const V& shape() const { return value; }
};

template <class Dims, class T, class View, std::size_t... K>
MESHAX_HOST_DEVICE auto make_operand(const View& values, std::index_sequence<K...> /*kept*/) {
  namespace cs = cuda::std;
  constexpr int rank = static_cast<int>(View::rank());
  constexpr int inner = Dims::of_level(Dims::depth - 1);
  constexpr bool right = std::is_same_v<typename View::layout_type, cs::layout_right>;
  constexpr bool left = std::is_same_v<typename View::layout_type, cs::layout_left>;
  constexpr bool stays_right = right && Dims::within(0, Dims::count);
  [[maybe_unused]] constexpr bool stays_left = left && Dims::within(rank - Dims::count, rank);
  constexpr stepping step = inner == broadcast                                     ? stepping::still
                            : stays_right && inner == Dims::count - 1              ? stepping::packed
                            : (right && inner == rank - 1) || (left && inner == 0) ? stepping::unit
                                                                                   : stepping::strided;
  using extents_type = cs::extents<index_t, View::static_extent(Dims::kept(K))...>;
  const extents_type extents(static_cast<index_t>(values.extent(Dims::kept(K)))...);
  const auto slice = [&] {
    if constexpr (stays_right || sizeof...(K) == 0) {
      return cs::layout_right::mapping<extents_type>(extents);
    } else if constexpr (stays_left) {
      return cs::layout_left::mapping<extents_type>(extents);
    } else {
      return strided_mapping(extents,
                             cs::array<index_t, sizeof...(K)>{static_cast<index_t>(values.stride(Dims::kept(K)))...});
    }
  }();
  array_operand<T, std::remove_const_t<decltype(slice)>, Dims::depth, step> operand{values.data_handle(), {}, slice};
  if constexpr (rank > 0) {
    for (int level = 0; level < Dims::depth; ++level) {
      const int d = Dims::of_level(level);
      if (d != broadcast) operand.steps[level] = static_cast<index_t>(values.stride(d));
    }
  }
  return operand;
}

template <class Dims, class T, class View>
MESHAX_HOST_DEVICE auto make_operand(const View& values) {
  return make_operand<Dims, T>(values, std::make_index_sequence<View::rank() - Dims::count>{});
}

}  // namespace meshax::detail
