#pragma once

// argmin and argmax: one reduction of numbers that carry their indices.

#include <limits>
#include <type_traits>

#include <meshax/xmap/reductions.hpp>

namespace meshax {
namespace detail {

template <class T>
struct indexed_number {
  T value;
  index_t index;
};

struct with_index_function {
  template <class T>
  MESHAX_HOST_DEVICE indexed_number<T> operator()(T value, index_t index) const {
    return {value, index};
  }
};

struct index_function {
  template <class T>
  MESHAX_HOST_DEVICE index_t operator()(indexed_number<T> number) const {
    return number.index;
  }
};

/// Picks a NaN, or else the extreme, and of equals the first. So the order of a fold does not matter.
template <bool Largest>
struct first_extreme_op {
  static constexpr bool is_custom = true;

  template <class Indexed>
  static constexpr Indexed identity() {
    return {extreme_op<Largest>::template identity<decltype(Indexed::value)>(), std::numeric_limits<index_t>::max()};
  }

  template <class T>
  MESHAX_HOST_DEVICE static bool beats(T a, T b) {
    // NOLINTNEXTLINE(misc-redundant-expression)
    return (Largest ? b < a : a < b) || (a != a && b == b);
  }

  template <class T>
  MESHAX_HOST_DEVICE indexed_number<T> operator()(indexed_number<T> a, indexed_number<T> b) const {
    const bool second = beats(b.value, a.value) || (b.index < a.index && !beats(a.value, b.value));
    return {second ? b.value : a.value, second ? b.index : a.index};
  }
};

template <bool Largest, class Line, class Value>
auto find_extreme(std::string_view name, const Value& value) {
  using T = typename Value::value_type;
  static_assert(computes_as_float<T> || std::is_arithmetic_v<T>, "meshax: argmin and argmax take real numbers");
  if constexpr (computes_as_float<T>) {
    return find_extreme<Largest, Line>(name, cast<float>(value));
  } else if constexpr (std::is_arithmetic_v<T> && check_along_line<Line, Value>()) {
    const logical_axis line = line_of<Line>(value);
    require(line.extent > 0, name, ": axis ", line.name, " has no indices");
    const auto indexed = elementwise(with_index_function{}, value, index_along<Line>(value, line));
    const auto best = fold_named<first_extreme_op<Largest>, indexed_number<T>, Line>(name, indexed);
    return finish_reduction<Line>(elementwise(index_function{}, best));
  }
}

}  // namespace detail

/// The index of the first NaN along the axis or, if there is none, of the first greatest value.
template <axis_tag... Names, named_value Value>
auto argmax(const Value& value) {
  return detail::find_extreme<true, axes<Names...>>("argmax", value);
}

/// The index of the first NaN along the axis or, if there is none, of the first least value.
template <axis_tag... Names, named_value Value>
auto argmin(const Value& value) {
  return detail::find_extreme<false, axes<Names...>>("argmin", value);
}

}  // namespace meshax
