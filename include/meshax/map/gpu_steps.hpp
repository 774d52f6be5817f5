#pragma once

// A nest as a step for the loops of primitives/grid_stride.hpp. Item i is element i of a box, so neighbouring threads,
// or groups, take neighbouring elements of the innermost level.

#include <type_traits>
#include <utility>

#include <meshax/map/element_call.hpp>

namespace meshax::detail {

/// A caller's elements may differ in cost, so a map's grid covers all of them, and the GPU balances the blocks.
inline constexpr index_t most_map_blocks = index_t{1} << 24;

template <class F, class Ins, class Outs, int Depth>
struct element_step;

/// A thread an element.
template <class F, class... Ins, class... Outs, int Depth>
struct element_step<F, bundle<Ins...>, bundle<Outs...>, Depth> {
  using index_type = nest_index<Depth>;
  static constexpr bool small_values =
      ((Ins::type::rank == 0 && sizeof(typename Ins::type::element_type) <= 32) && ...) &&
      ((Outs::type::rank == 0) && ...);
  static constexpr int in_flight = small_values ? 4 : 1;

  F f;
  bundle<Ins...> ins;
  bundle<Outs...> outs;
  nest_box<Depth> box;

  MESHAX_HOST_DEVICE index_t count() const { return box.count(); }

  MESHAX_DEVICE void operator()(index_t i) const { run_element<false>(f, ins, outs, box.locate(i)); }

  MESHAX_DEVICE void several(index_t i, index_t stride) const {
    run_several(i, stride, std::make_integer_sequence<int, in_flight>{});
  }

  template <class Slot>
  using loaded_slot = slot<Slot::position, value_operand<std::remove_cvref_t<argument_of<Slot, index_type>>>>;
  using loaded_type = bundle<loaded_slot<Ins>...>;

  MESHAX_DEVICE loaded_type load([[maybe_unused]] const index_type& index) const {
    return {{{item_in<Ins>(ins).at(index)}}...};
  }

  template <class Result>
  MESHAX_DEVICE Result compute([[maybe_unused]] const loaded_type& values) const {
    return call_on_device(f, item_in<loaded_slot<Ins>>(values).value...);
  }

  // Out here, since inside a member template nvcc 12.4 cannot expand it over no inputs.
  static constexpr bool returns_value = gives_value<F, argument_of<Ins, index_type>...>;

  template <int... U>
  MESHAX_DEVICE void run_several(index_t i, index_t stride, std::integer_sequence<int, U...> /*each*/) const {
    const index_type indices[] = {box.locate(i + U * stride)...};
    const loaded_type values[] = {load(indices[U])...};
    if constexpr (returns_value) {
      using result = std::remove_cvref_t<decltype(f(std::declval<argument_of<Ins, index_type>>()...))>;
      const result results[] = {compute<result>(values[U])...};
      (store_results<false>(results[U], outs, indices[U]), ...);
    } else {
      (run_element<false>(f, values[U], outs, indices[U]), ...);
    }
  }
};

/// A warp or a block an element.
template <class F, class Ins, class Outs, int Depth>
struct shared_element_step {
  F f;
  Ins ins;
  Outs outs;
  nest_box<Depth> box;

  MESHAX_HOST_DEVICE index_t count() const { return box.count(); }

  template <class Group>
  MESHAX_DEVICE void operator()(index_t i, const Group& members) const {
    run_element<false>(f, ins, outs, box.locate(i), members);
  }
};

}  // namespace meshax::detail
