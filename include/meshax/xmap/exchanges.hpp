#pragma once

// all_gather and ppermute over a named axis. They run at once, in stream order, and are collective over the mesh axes
// that the name is on. Both see a value as rows of bytes, one for each index.

#include <span>
#include <vector>

#include <meshax/collective/all_gather.hpp>
#include <meshax/collective/ppermute.hpp>
#include <meshax/xmap/indices.hpp>

namespace meshax {
namespace detail {

MESHAX_INLINE block_state gather_named(const xmap_scope& scope, const logical_axis& axis, const block_state& rows,
                                       std::string_view type, std::string_view name = "all_gather");
MESHAX_INLINE std::vector<index_run> runs_of(const logical_axis& axis, shift move);
MESHAX_INLINE std::vector<index_run> runs_of(const logical_axis& axis, const permutation& pairs);

/// One device's share of a permutation, in local indices. Runs to or from a peer are numbered within their message.
struct permute_plan {
  struct message {
    std::vector<index_run> runs;
    index_t rows = 0;
  };

  std::vector<index_run> kept;
  std::vector<message> outgoing;
  std::vector<message> incoming;
  index_t filled = 0;
  std::uint64_t hash = 0;

  MESHAX_INLINE permute_plan(std::span<const index_run> runs, const logical_axis& axis, int devices, int me);
  MESHAX_INLINE void add(index_t source, index_t destination, int me, const index_run& run);
};

MESHAX_INLINE void copy_index_runs(const block_state& to, const block_state& from, std::span<const index_run> runs);
MESHAX_INLINE block_state permute_named(const xmap_scope& scope, const logical_axis& axis, const block_state& rows,
                                        std::span<const index_run> runs, std::string_view type);

/// The axes of a value other than those of a line.
template <class Line, class Value>
using other_axes = without_axes<typename Value::axes_type, Line>;

template <class Line, class Value>
using row_axes = joined<typename Value::rules_type::template logical_in<Line>, other_axes<Line, Value>>;

/// A row for each of this device's indices of the line. A line of mesh axes alone gives it one.
template <class Line, class Value>
block_state rows_along(const Value& value) {
  block_state rows = value.template stored_as<row_axes<Line, Value>>().memory;
  if (rows.shape.rank == axis_count<other_axes<Line, Value>>) rows.shape = inserted(rows.shape, 0, 1);
  return rows;
}

}  // namespace detail

/// Turns an axis into a new first positional dimension, all of which every device has.
template <axis_tag... Names, named_value Value>
auto all_gather(const Value& value) {
  using line = axes<Names...>;
  if constexpr (detail::check_along_line<line, Value>()) {
    using T = typename Value::value_type;
    using list = detail::joined<axes<detail::positional<Value::rank>>, detail::other_axes<line, Value>>;
    const detail::logical_axis axis = detail::line_of<line>(value);
    auto result = value.template with_node<detail::varying_after_fold<Value, line>>(detail::stored_node<T, list>(
        detail::gather_named(*value.scope, axis, detail::rows_along<line>(value), detail::type_name<T>()), {}));
    result.positional_extents[result.positional_extents.rank++] = axis.extent;
    return result;
  }
}

/// Moves the value at each source index to its destination. An index that nothing moves to gets zeros.
template <axis_tag... Names, named_value Value, permutation_or_shift Move = permutation>
auto ppermute(const Value& value, const Move& move) {
  using line = axes<Names...>;
  if constexpr (detail::check_along_line<line, Value>()) {
    using T = typename Value::value_type;
    using list = detail::row_axes<line, Value>;
    const detail::logical_axis axis = detail::line_of<line>(value);
    detail::block_state rows = detail::permute_named(*value.scope, axis, detail::rows_along<line>(value),
                                                     detail::runs_of(axis, move), detail::type_name<T>());
    if (rows.shape.rank > detail::axis_count<list>) rows.shape = detail::removed(rows.shape, 0);
    return value.template with_node<detail::varying_along_line<Value, line>>(
        detail::stored_node<T, list>(std::move(rows), {}));
  }
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/xmap/impl/exchanges.ipp>
#endif
