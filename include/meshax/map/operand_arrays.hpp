#pragma once

// The arrays inside operands. A kernel feeds a function from registers or shared memory by replacing them. An operand
// that wraps others, as an xmap expression does, overloads `each_array` and `with_arrays`, and specialises `mix_of`.

#include <bit>
#include <type_traits>

#include <meshax/core/word.hpp>
#include <meshax/map/iota.hpp>
#include <meshax/map/operand.hpp>

namespace meshax::detail {

template <class X>
concept in_memory = requires { &X::address; };

/// What types say of some operands. Only arrays that move along the innermost level set `widest`, `bulky` and
/// `scattered`.
struct array_mix {
  int arrays = 0;
  int widest = 0;          ///< the largest element, in bytes
  bool bulky = false;      ///< one has rows, or structs that fit no word, which may be neighbours in memory
  bool scattered = false;  ///< one cannot be read as words of neighbouring elements
  bool indexed = false;    ///< the function sees an index
  bool pointers =
      false;  ///< one holds pointers or views. As outputs they may point to the inputs, so those are not copied.

  /// The elements that fill 16 bytes of the widest array, or zero if the arrays have no such runs.
  constexpr int run_length() const { return scattered || widest == 0 ? 0 : int{sizeof(word16)} / widest; }

  friend constexpr array_mix operator+(array_mix a, array_mix b) {
    return {a.arrays + b.arrays,    a.widest > b.widest ? a.widest : b.widest,
            a.bulky || b.bulky,     a.scattered || b.scattered,
            a.indexed || b.indexed, a.pointers || b.pointers};
  }
};

template <class Array>
constexpr array_mix mix_of_array() {
  using T = typename Array::element_type;
  constexpr bool fits_word = Array::rank == 0 && element<T> && std::has_single_bit(sizeof(T)) && sizeof(T) <= 16;
  if (Array::step_kind == stepping::still) return {.arrays = 1};
  return {.arrays = 1,
          .widest = static_cast<int>(sizeof(T)),
          .bulky = !fits_word && (Array::rank == 0 || Array::step_kind != stepping::unit),
          .scattered = !fits_word,
          .pointers = std::is_pointer_v<T> || any_mdspan<T>};
}

template <class Operand>
struct mix_of {
  static constexpr array_mix value{.indexed = is_iota_operand<Operand>};
};
template <in_memory Array>
struct mix_of<Array> {
  static constexpr array_mix value = mix_of_array<Array>();
};
template <class... Slots>
struct mix_of<bundle<Slots...>> {
  static constexpr array_mix value = (array_mix{} + ... + mix_of<typename Slots::type>::value);
};

/// `visit(array)` for each array, in order.
template <class Operand, class Visit>
MESHAX_HOST_DEVICE void each_array([[maybe_unused]] const Operand& operand, [[maybe_unused]] Visit& visit) {
  if constexpr (in_memory<Operand>) visit(operand);
}

template <class... Slots, class Visit>
MESHAX_HOST_DEVICE void each_array([[maybe_unused]] const bundle<Slots...>& operands, [[maybe_unused]] Visit& visit) {
  (each_array(item_in<Slots>(operands), visit), ...);
}

/// An operand with `replace(array)` for each array, in the same order. It refers to the rest of `operand`.
template <class Operand, class Replace>
MESHAX_DEVICE decltype(auto) with_arrays(const Operand& operand, [[maybe_unused]] Replace& replace) {
  if constexpr (in_memory<Operand>) {
    return replace(operand);
  } else {
    return operand;
  }
}

template <class Slot, class Replace>
struct replaced_slot {
  using type =
      slot<Slot::position, decltype(with_arrays(std::declval<const typename Slot::type&>(), std::declval<Replace&>()))>;
};

template <class... Slots, class Replace>
MESHAX_DEVICE auto with_arrays([[maybe_unused]] const bundle<Slots...>& operands, [[maybe_unused]] Replace& replace) {
  return bundle<typename replaced_slot<Slots, Replace>::type...>{{with_arrays(item_in<Slots>(operands), replace)}...};
}

/// The numbers in one element's part of an array.
template <class Array>
MESHAX_HOST_DEVICE index_t slice_size([[maybe_unused]] const Array& array) {
  index_t size = 1;
  if constexpr (Array::rank > 0) {
    for (int d = 0; d < Array::rank; ++d) size *= array.slice.extents().extent(d);
  }
  return size;
}

}  // namespace meshax::detail
