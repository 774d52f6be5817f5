#pragma once

// A stage is an operand for several neighbouring elements at once: it gives a lanewise function packs, and slices of
// packs. `commit` writes an output's back.

#include <algorithm>
#include <type_traits>

#include <meshax/map/element_call.hpp>
#include <meshax/map/iota.hpp>
#include <meshax/simd/transpose.hpp>

namespace meshax::detail {
inline namespace MESHAX_SIMD_NAMESPACE {

/// The most stack that one argument's transposed slices may take.
inline constexpr index_t stage_bytes = index_t{128} << 10;

/// An argument that is the same in every lane stays as it is.
template <class Operand>
struct shared_stage {
  const Operand& operand;

  template <class Index>
  shared_stage(const Operand& whole, const Index& /*index*/) : operand(whole) {}

  template <class Index>
  MESHAX_HOST_DEVICE decltype(auto) at(const Index& index) const {
    return operand.at(index);
  }
};

template <int Lanes>
struct index_stage {
  pack<index_t, Lanes> indices;

  template <class Operand, class Index>
  index_stage(const Operand& operand, const Index& index) {
    index_t numbers[Lanes];
    for (int lane = 0; lane < Lanes; ++lane) numbers[lane] = operand.at(index) + lane;
    indices = pack<index_t, Lanes>::load(numbers);
  }

  template <class Index>
  MESHAX_HOST_DEVICE const pack<index_t, Lanes>& at(const Index& /*index*/) const {
    return indices;
  }
};

template <class Extents>
constexpr index_t static_size() {
  index_t size = 1;
  for (std::size_t d = 0; d != Extents::rank(); ++d) size *= static_cast<index_t>(Extents::static_extent(d));
  return Extents::rank_dynamic() == 0 ? size : 0;
}

/// Numbers, and small dense slices of static extents, which the compiler can then keep in registers.
template <class Operand, int Lanes>
struct static_stage {
  using T = typename Operand::element_type;
  using pack_type = pack<std::remove_const_t<T>, Lanes>;
  using seen_as = std::conditional_t<std::is_const_v<T>, const pack_type, pack_type>;
  static constexpr index_t size = static_size<typename Operand::extents_type>();

  T* data;
  index_t step;
  mutable pack_type packs[size];

  template <class Index>
  static_stage(const Operand& operand, const Index& index) : data(operand.address(index)), step(operand.step()) {
    transpose_slices<false>(packs, data, size, step);
  }

  template <class Index>
  MESHAX_HOST_DEVICE decltype(auto) at(const Index& /*index*/) const {
    if constexpr (Operand::rank == 0) {
      return static_cast<seen_as&>(packs[0]);
    } else {
      return cuda::std::mdspan<seen_as, typename Operand::extents_type>(packs);
    }
  }

  void commit() const { transpose_slices<true>(packs, data, size, step); }
};

template <class T>
struct lane_pointer {
  T* data;
  index_t step;
};

/// One place of an output slice. A named copy cannot be assigned to: for a number, that would not reach the slice.
template <class T, int Lanes>
struct pack_reference : pack<std::remove_const_t<T>, Lanes> {
  using value_type = pack<std::remove_const_t<T>, Lanes>;
  lane_pointer<T> place;

  MESHAX_HOST_DEVICE explicit pack_reference(lane_pointer<T> to)
      : value_type(load_lanes<Lanes>(to.data, to.step)), place(to) {}
  pack_reference(const pack_reference&) = default;

  MESHAX_HOST_DEVICE value_type operator=(const value_type& value) && {
    store_lanes(value, place.data, place.step);
    return value;
  }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): storing a value over itself is harmless
  MESHAX_HOST_DEVICE value_type operator=(const pack_reference& other) && {
    store_lanes(other, place.data, place.step);
    return other;
  }
};

template <class T, int Lanes>
struct lane_accessor {
  using element_type = pack<std::remove_const_t<T>, Lanes>;
  using reference = std::conditional_t<std::is_const_v<T>, element_type, pack_reference<T, Lanes>>;
  using data_handle_type = lane_pointer<T>;
  using offset_policy = lane_accessor;

  MESHAX_HOST_DEVICE static data_handle_type offset(data_handle_type p, std::size_t i) { return {p.data + i, p.step}; }
  MESHAX_HOST_DEVICE static reference access(data_handle_type p, std::size_t i) {
    if constexpr (std::is_const_v<T>) {
      return load_lanes<Lanes>(p.data + i, p.step);
    } else {
      return reference(offset(p, i));
    }
  }
};

/// Any other slices. Dense ones are transposed if they fit; the rest are read and written where they lie.
template <class Operand, int Lanes>
struct dynamic_stage {
  using T = typename Operand::element_type;
  using pack_type = pack<std::remove_const_t<T>, Lanes>;
  using extents_type = typename Operand::extents_type;
  using mapping_type = cuda::std::layout_stride::mapping<extents_type>;
  static constexpr bool transposes = Lanes > 1 && Operand::step_kind == stepping::packed && sizeof(T) >= 4;
  static constexpr index_t capacity = transposes ? stage_bytes / index_t{sizeof(pack_type)} : 1;

  lane_pointer<T> source;
  index_t size;
  mapping_type mapping;
  mutable pack_type packs[capacity];

  template <class Index>
  dynamic_stage(const Operand& operand, const Index& index)
      : source{operand.address(index), operand.step()}, size(operand.slice.required_span_size()) {
    cuda::std::array<index_t, Operand::rank> strides;
    for (int d = 0; d < Operand::rank; ++d) strides[d] = operand.slice.stride(d) * (staged() ? Lanes : 1);
    mapping = strided_mapping(operand.slice.extents(), strides);
    if (staged()) transpose_slices<false>(packs, source.data, size, source.step);
  }

  MESHAX_HOST_DEVICE bool staged() const { return transposes && size <= capacity; }

  template <class Index>
  MESHAX_HOST_DEVICE auto at(const Index& /*index*/) const {
    return cuda::std::mdspan<pack_type, extents_type, cuda::std::layout_stride, lane_accessor<T, Lanes>>(
        staged() ? lane_pointer<T>{reinterpret_cast<T*>(packs), 1} : source, mapping);
  }

  /// Once staged, the packs are an ordinary dense array, which the compiler knows far more about.
  MESHAX_HOST_DEVICE auto dense() const
    requires(transposes)
  {
    using seen_as = std::conditional_t<std::is_const_v<T>, const pack_type, pack_type>;
    return cuda::std::mdspan<seen_as, extents_type>(packs, mapping.extents());
  }

  void commit() const {
    if (staged()) transpose_slices<true>(packs, source.data, size, source.step);
  }
};

template <class Stage>
concept transposing_stage = requires(const Stage& stage) { stage.dense(); };

/// A stage, given that all slices which can be transposed have been.
template <class Stage>
struct dense_stage {
  const Stage& stage;

  bool applies() const {
    if constexpr (transposing_stage<Stage>) return stage.staged();
    return true;
  }

  template <class Index>
  MESHAX_HOST_DEVICE decltype(auto) at([[maybe_unused]] const Index& index) const {
    if constexpr (transposing_stage<Stage>) {
      return stage.dense();
    } else {
      return stage.at(index);
    }
  }
};

template <class Slot>
using dense_slot = slot<Slot::position, dense_stage<typename Slot::type>>;

template <class F, class... Ins, class... Outs, class Index>
auto run_stages(const F& f, const bundle<Ins...>& inputs, const bundle<Outs...>& outputs, const Index& index) {
  if constexpr ((transposing_stage<typename Ins::type> || ...) || (transposing_stage<typename Outs::type> || ...)) {
    const bundle<dense_slot<Ins>...> ins{{{item_in<Ins>(inputs)}}...};
    const bundle<dense_slot<Outs>...> outs{{{item_in<Outs>(outputs)}}...};
    if ((item_in<dense_slot<Ins>>(ins).applies() && ...) && (item_in<dense_slot<Outs>>(outs).applies() && ...))
      return run_element<true>(f, ins, outs, index);
  }
  run_element<true>(f, inputs, outputs, index);
}

template <class Operand, int Lanes>
constexpr auto pick_stage() {
  if constexpr (Operand::step_kind == stepping::still) {
    return std::type_identity<shared_stage<Operand>>{};
  } else if constexpr (is_iota_operand<Operand>) {
    return std::type_identity<index_stage<Lanes>>{};
  } else {
    constexpr index_t bytes =
        static_size<typename Operand::extents_type>() * Lanes * index_t{sizeof(typename Operand::element_type)};
    if constexpr (Operand::rank == 0 || (Operand::step_kind == stepping::packed && bytes > 0 && bytes <= stage_bytes)) {
      return std::type_identity<static_stage<Operand, Lanes>>{};
    } else {
      return std::type_identity<dynamic_stage<Operand, Lanes>>{};
    }
  }
}

template <class Slot, int Lanes>
using stage_slot = slot<Slot::position, typename decltype(pick_stage<typename Slot::type, Lanes>())::type>;

template <class... Slots>
inline constexpr bool fits_lanes =
    ((Slots::type::step_kind == stepping::still || lane_value<typename Slots::type::element_type>) && ...);

/// One register of the widest mapped input.
template <class... Ins>
constexpr int register_lanes() {
  index_t widest = 4;
  ((widest =
        Ins::type::step_kind == stepping::still ? widest : greater(widest, sizeof(typename Ins::type::element_type))),
   ...);
  return static_cast<int>(greater(1, MESHAX_SIMD_BYTES / widest));
}

/// Several registers at a time keep the pipelines full during a chain of dependent operations. A small slice needs the
/// registers for its own numbers; a long one is likely to be reduced, which is such a chain.
template <class Operand>
constexpr int registers_for() {
  constexpr int most = MESHAX_SIMD_BYTES == 64 ? 8 : 4;
  if constexpr (Operand::step_kind == stepping::still || Operand::rank == 0) {
    return most;
  } else {
    constexpr index_t size = static_size<typename Operand::extents_type>();
    return size > 0 && size <= 32 ? 1 : 2;
  }
}

template <int Asked, class... Ins>
constexpr int pick_lanes() {
  return Asked != 0 ? Asked : std::min({8, registers_for<typename Ins::type>()...}) * register_lanes<Ins...>();
}

template <int Lanes, class F, class... Ins, class... Outs, class Index>
auto run_lanes(const F& f, [[maybe_unused]] const bundle<Ins...>& ins, const bundle<Outs...>& outs,
               const Index& index) {
  const bundle<stage_slot<Ins, Lanes>...> inputs{{{item_in<Ins>(ins), index}}...};
  const bundle<stage_slot<Outs, Lanes>...> outputs{{{item_in<Outs>(outs), index}}...};
  run_stages(f, inputs, outputs, index);
  (item_in<stage_slot<Outs, Lanes>>(outputs).commit(), ...);
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail
