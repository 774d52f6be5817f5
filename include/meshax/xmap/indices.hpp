#pragma once

// The axes that a collective of named values names: logical ones and, on blocks, mesh axes. A *line* is any mesh axes
// and then at most one logical axis, whose indices count on from one device to the next.

#include <type_traits>

#include <meshax/xmap/named_value.hpp>

namespace meshax {
namespace detail {

template <class Value, class Names>
using logical_among = typename Value::rules_type::template logical_in<Names>;
template <class Value, class Names>
using mesh_among = typename Value::rules_type::template mesh_in<Names>;

template <class Value, class Names>
using varying_after_fold = without_axes<varying_over<Value, logical_among<Value, Names>>, mesh_among<Value, Names>>;
template <class Value, class Line>
using varying_along_line = axis_set<varying_over<Value, logical_among<Value, Line>>, mesh_among<Value, Line>>;

/// The mesh axes along which the number of indices of these logical axes may differ. A value that has them all, and is
/// the same along a mesh axis, shows that the number is too.
template <class Value, class Names>
using lengths_vary_for =
    common_axes<typename Value::rules_type::template lengths_vary<Names>, varying_over<Value, Names>>;

/// The mesh axes that a collective over `Names` crosses.
template <class Value, class Names>
using crossed_by =
    axis_list_of<mesh_among<Value, Names>, typename Value::rules_type::template spec_of<logical_among<Value, Names>>>;

template <class Names, class Value>
constexpr bool check_named_collective() {
  using rules_type = typename Value::rules_type;
  constexpr bool listed = axis_count<Names> > 0 && all_distinct<Names>;
  static_assert(listed, "meshax: name each of the collective's axes once, as in psum<batch>(value)");
  if constexpr (listed && rules_type::template check_bound<logical_among<Value, Names>>()) {
    return rules_type::template check_together<merged<typename Value::axes_type, logical_among<Value, Names>>>();
  } else {
    return false;
  }
}

template <class Line, class Value>
constexpr bool check_along_line() {
  if constexpr (Value::rules_type::template check_line<Line>()) {
    return check_named_collective<Line, Value>();
  } else {
    return false;
  }
}

template <class Value, class Names>
constexpr axis_list named_mesh_axes() {
  return positions_of<typename Value::rules_type::mesh_axes>(mesh_among<Value, Names>{});
}

template <class... Names>
index_t extent_of([[maybe_unused]] const xmap_scope& scope, axes<Names...> /*list*/) {
  return (index_t{1} * ... * scope.axis<Names>().extent);
}

template <class... Before>
constexpr std::string_view last_name(axes<Before...> /*list*/) {
  std::string_view name;
  ((name = Before::name()), ...);
  return name;
}

/// The indices of all these axes as one axis.
template <class Names, class Value>
logical_axis joined_axis(const Value& value) {
  using logical = logical_among<Value, Names>;
  return value.scope->across(last_name(Names{}), named_mesh_axes<Value, Names>(), extent_of(*value.scope, logical{}),
                             axis_count<logical> != 0);
}

template <class Name>
const logical_axis& only_axis(const xmap_scope& scope, axes<Name> /*list*/) {
  return scope.axis<Name>();
}

template <class Line, class Value>
logical_axis line_of(const Value& value) {
  if constexpr (axis_count<mesh_among<Value, Line>> == 0) {
    return only_axis(*value.scope, Line{});
  } else {
    return joined_axis<Line>(value);
  }
}

inline constant_node<index_t> index_node(index_t start, axes<> /*list*/) { return {{start}}; }
template <class Name>
simple_node<counter<Name>, axes<Name>> index_node(index_t start, axes<Name> /*list*/) {
  return {{start}};
}

template <class Line, class Value>
auto index_along(const Value& value, const logical_axis& line) {
  using logical = logical_among<Value, Line>;
  using varying = axis_set<lengths_vary_for<Value, logical>, mesh_among<Value, Line>>;
  return value.with_node(index_node(value.scope->held(line).start, logical{}), varying{}, {});
}

}  // namespace detail

/// The number of indices of some axes, over all devices. `value` is any value of the body. With both a mesh axis
/// and a logical one it is collective, and blocks until the devices have swapped their lengths.
template <axis_tag... Names, named_value Value>
index_t axis_size(const Value& value) {
  if constexpr (Value::rules_type::template check_bound<detail::logical_among<Value, axes<Names...>>>()) {
    static_assert(detail::all_distinct<detail::mesh_among<Value, axes<Names...>>>, "meshax: name each mesh axis once");
    return detail::joined_axis<axes<Names...>>(value).extent;
  } else {
    return 0;
  }
}

/// The value that is i at index i of an axis. `value` is any value of the body. It is collective where axis_size is.
template <axis_tag... Names, named_value Value>
auto axis_index(const Value& value) {
  using line = axes<Names...>;
  if constexpr (Value::rules_type::template check_line<line>())
    return detail::index_along<line>(value, detail::line_of<line>(value));
}

}  // namespace meshax
