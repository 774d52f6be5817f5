#pragma once

// all_gather and ppermute over a logical axis. They run at once, in stream order, and are collective over the mesh axes
// that the name is on. Both see a value as rows of bytes, one for each index.

#include <span>
#include <vector>

#include <meshax/collective/all_gather.hpp>
#include <meshax/collective/ppermute.hpp>
#include <meshax/xmap/reductions.hpp>

namespace meshax {
namespace detail {

MESHAX_INLINE block_state gather_named(const xmap_scope& scope, const logical_axis& axis, const block_state& rows,
                                       std::string_view type);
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

  MESHAX_INLINE permute_plan(std::span<const index_run> runs, index_t extent, const device_group& peers);
  MESHAX_INLINE void add(index_t source, index_t destination, int me, const index_run& run);
};

MESHAX_INLINE void copy_index_runs(const block_state& to, const block_state& from, std::span<const index_run> runs);
MESHAX_INLINE block_state permute_named(const xmap_scope& scope, const logical_axis& axis, const block_state& rows,
                                        std::span<const index_run> runs, std::string_view type);

template <class Name, class Value>
using other_axes = without_axes<typename Value::axes_type, Name>;

template <class Name, class Value, class Move>
auto permute_value(const Value& value, const Move& move) {
  if constexpr (check_named_collective<axes<Name>, Value>()) {
    const logical_axis& axis = value.scope->template axis<Name>();
    auto rows = value.template stored_as<joined<axes<Name>, other_axes<Name, Value>>>();
    rows = {
        permute_named(*value.scope, axis, rows.memory, runs_of(axis, move), type_name<typename Value::value_type>()),
        {}};
    return value.with_node(std::move(rows));
  }
}

}  // namespace detail

/// Turns a logical axis into a new first positional dimension, all of which every device has.
template <axis_tag Name, named_value Value>
auto all_gather(const Value& value) {
  if constexpr (detail::check_named_collective<axes<Name>, Value>()) {
    using T = typename Value::value_type;
    using others = detail::other_axes<Name, Value>;
    const detail::logical_axis& axis = value.scope->template axis<Name>();
    const auto rows = value.template stored_as<detail::joined<axes<Name>, others>>();
    auto result = value.with_node(detail::stored_node<T, detail::joined<axes<detail::positional<Value::rank>>, others>>(
        detail::gather_named(*value.scope, axis, rows.memory, detail::type_name<T>()), {}));
    result.positional_extents[result.positional_extents.rank++] = axis.extent;
    return result;
  }
}

/// Moves the value at each source index to its destination. An index that nothing moves to gets zeros.
template <axis_tag Name, named_value Value, permutation_or_shift Move = permutation>
auto ppermute(const Value& value, const Move& move) {
  return detail::permute_value<Name>(value, move);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/xmap/impl/exchanges.ipp>
#endif
