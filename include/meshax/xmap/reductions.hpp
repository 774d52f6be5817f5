#pragma once

// Reductions over logical axes: over lanes, then chunks, then devices. They run at once, in stream order, and are
// collective over the mesh axes that the names are on. A value that lacks a name counts once for each of its indices.

#include <type_traits>

#include <meshax/collective/pmean.hpp>
#include <meshax/xmap/fold_locally.hpp>
#include <meshax/xmap/named_value.hpp>

namespace meshax {
namespace detail {

/// Checks a collective of `Value` over `Names`.
template <class Names, class Value>
constexpr bool check_named_collective() {
  using rules_type = typename Value::rules_type;
  constexpr bool listed = axis_count<Names> > 0 && all_distinct<Names>;
  static_assert(listed, "meshax: name each of the collective's axes once, as in psum<batch>(value)");
  if constexpr (listed && rules_type::template check_bound<Names>()) {
    return rules_type::template check_together<merged<typename Value::axes_type, Names>>();
  } else {
    return false;
  }
}

template <class... Names>
axis_list mesh_axes_of(const xmap_scope& scope, axes<Names...> /*names*/) {
  axis_list all;
  const axis_list each[] = {scope.axis<Names>().over...};
  for (const axis_list& over : each) {
    for (int i = 0; i < over.count; ++i) all.at[all.count++] = over.at[i];
  }
  return all;
}

template <class Op, class Names, class Value>
auto reduce_named(std::string_view name, const Value& value) {
  using T = decltype(+std::declval<typename Value::value_type>());
  if constexpr (short_float<T>) {
    // CUDA's 16-bit floats, which `+` does not promote.
    return cast<T>(reduce_named<Op, Names>(name, cast<float>(value)));
  } else if constexpr (check_named_collective<Names, Value>()) {
    using target_type = typename Value::rules_type::target_type;
    using all = merged<typename Value::axes_type, Names>;
    using kept = without_axes<all, Names>;
    const xmap_scope& scope = *value.scope;
    auto totals = fold_locally<target_type, Op, all, kept>(scope, value.node, value.positional_extents,
                                                           Op::template identity<T>());
    if (device_group peers = scope.self.group(mesh_axes_of(scope, Names{})); peers.size() > 1) {
      const dims shape = totals.memory.shape;
      const reduction how =
          built_in_reduction<Op, block<T, 1, axes<>, typename target_type::platform_type>>(scope.self);
      collective_call call(scope.self.context, std::move(peers), {name, type_name<T>(), shape}, totals.memory, nullptr);
      call.make_result(shape);
      start_all_reduce(call, how);
      totals = {call.finish(), {}};
    }
    return value.with_node(std::move(totals));
  }
}

}  // namespace detail

/// The sum over the logical axes. Narrow types are promoted as by `+`, and integers wrap.
template <axis_tag... Names, named_value Value>
auto psum(const Value& value) {
  return detail::reduce_named<detail::sum_op, axes<Names...>>("psum", value);
}

/// The maximum, which is NaN if any value is.
template <axis_tag... Names, named_value Value>
auto pmax(const Value& value) {
  return detail::reduce_named<detail::max_op, axes<Names...>>("pmax", value);
}

/// The minimum, which is NaN if any value is.
template <axis_tag... Names, named_value Value>
auto pmin(const Value& value) {
  return detail::reduce_named<detail::min_op, axes<Names...>>("pmin", value);
}

/// The mean over all indices, however the devices share them. That of integers has the type that the
/// pmean of blocks gives it.
template <axis_tag... Names, named_value Value>
auto pmean(const Value& value) {
  if constexpr (detail::check_named_collective<axes<Names...>, Value>()) {
    using T = decltype(+std::declval<typename Value::value_type>());
    const index_t count = axis_size<Names...>(value);
    if constexpr (std::is_integral_v<T>) {
      const auto sum = psum<Names...>(cast<detail::mean_sum_of<T>>(value));
      return evaluate(cast<detail::mean_of<T>>(cast<double>(sum) / static_cast<double>(count)));
    } else if constexpr (detail::short_float<T>) {
      return evaluate(cast<T>(psum<Names...>(cast<float>(value)) / static_cast<float>(count)));
    } else if constexpr (detail::complex_number<T>) {
      return evaluate(psum<Names...>(value) / static_cast<decltype(T{}.real())>(count));
    } else {
      return evaluate(psum<Names...>(value) / static_cast<T>(count));
    }
  }
}

}  // namespace meshax
