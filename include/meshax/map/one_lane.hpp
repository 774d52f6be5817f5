#pragma once

// On a GPU, a lanewise function gets packs of one lane. Given plain integers, nvcc may conclude from `a / n` that n is
// not zero, and drop the select that guards it.

#include <type_traits>

#include <meshax/map/operand_arrays.hpp>
#include <meshax/simd/pack.hpp>

namespace meshax::detail {

/// Such a pack has the layout of its number, so the function works on the arrays themselves.
template <class Operand>
struct one_lane_operand {
  using element_type = typename Operand::element_type;
  static constexpr int rank = Operand::rank;

  Operand plain;

  template <class Index>
  MESHAX_HOST_DEVICE decltype(auto) at(const Index& index) const {
    using pack_type = pack<std::remove_const_t<element_type>, 1>;
    using seen_as [[maybe_unused]] = std::conditional_t<std::is_const_v<element_type>, const pack_type, pack_type>;
    if constexpr (is_iota_operand<Operand>) {
      return pack_type(plain.at(index));
    } else if constexpr (rank == 0) {
      return *reinterpret_cast<seen_as*>(plain.address(index));
    } else {
      using slice_type =
          cuda::std::mdspan<seen_as, typename Operand::extents_type, typename Operand::slice_type::layout_type>;
      return slice_type(reinterpret_cast<seen_as*>(plain.address(index)), plain.slice);
    }
  }
};

template <class Operand>
struct mix_of<one_lane_operand<Operand>> : mix_of<Operand> {};

template <class Operand, class Visit>
MESHAX_HOST_DEVICE void each_array(const one_lane_operand<Operand>& operand, Visit& visit) {
  each_array(operand.plain, visit);
}

template <class Operand, class Replace>
MESHAX_DEVICE auto with_arrays(const one_lane_operand<Operand>& operand, Replace& replace) {
  using replaced = std::remove_cvref_t<decltype(with_arrays(operand.plain, replace))>;
  return one_lane_operand<replaced>{with_arrays(operand.plain, replace)};
}

/// As on a CPU, an argument that is the same along the innermost level stays as it is.
template <class Operand>
using in_one_lane = std::conditional_t<Operand::step_kind == stepping::still, Operand, one_lane_operand<Operand>>;

template <class... Slots>
auto one_lane_operands([[maybe_unused]] const bundle<Slots...>& operands) {
  return make_bundle(in_one_lane<typename Slots::type>{item_in<Slots>(operands)}...);
}

}  // namespace meshax::detail
