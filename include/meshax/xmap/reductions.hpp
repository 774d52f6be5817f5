#pragma once

// Reductions over named axes: over lanes, then chunks, then devices. One that crosses the mesh runs at once, in stream
// order, and is collective. Any other is deferred, so that it can share a pass with what uses it. A value that lacks a
// name counts once for each of its indices.

#include <type_traits>
#include <utility>

#include <meshax/collective/pmean.hpp>
#include <meshax/xmap/indices.hpp>

namespace meshax {
namespace detail {

/// `first`, and then the mesh axes that these logical axes are on.
template <class... Names>
axis_list mesh_axes_of([[maybe_unused]] const xmap_scope& scope, axis_list first, axes<Names...> /*names*/) {
  [[maybe_unused]] const auto add = [&](const axis_list& over) {
    for (int i = 0; i < over.count; ++i) first.at[first.count++] = over.at[i];
  };
  (add(scope.axis<Names>().over), ...);
  return first;
}

/// The fold of this device's own part.
template <class Op, class T, class Names, class Value>
auto fold_own(const Value& value) {
  using logical = logical_among<Value, Names>;
  using varying = varying_after_fold<Value, Names>;
  if constexpr (axis_count<logical> == 0 && std::is_same_v<T, typename Value::value_type>) {
    return value.template with_node<varying>(value.node);
  } else if constexpr (axis_count<logical> == 0) {
    return value.template with_node<varying>(cast<T>(value).node);
  } else {
    using all = merged<typename Value::axes_type, logical>;
    using target_type = typename Value::rules_type::target_type;
    auto folded = value.template with_node<varying>(
        defer_fold<target_type, Op, T>(typename target_type::template order<all>{}, without_axes<all, logical>{},
                                       value.node, value.positional_extents));
    if constexpr (Value::node_type::deferrals < most_deferrals) {
      return folded;
    } else {
      return evaluate(folded);
    }
  }
}

/// Combines `totals` with those of the other devices that `Names` cross. They must agree on `shape`.
template <class Op, class T, class Names, class Value>
block_state fold_across(std::string_view name, const Value& value, const block_state& totals, const dims& shape) {
  using platform_type = typename Value::rules_type::target_type::platform_type;
  const xmap_scope& scope = *value.scope;
  const axis_list over = mesh_axes_of(scope, named_mesh_axes<Value, Names>(), logical_among<Value, Names>{});
  if (scope.devices(over) == 1) return totals;
  const reduction how = [&] {
    if constexpr (requires { Op::is_custom; }) {
      return custom_reduction<block<T, 1, axes<>, platform_type>>(*scope.self, Op{});
    } else {
      return built_in_reduction<Op, block<T, 1, axes<>, platform_type>>(*scope.self);
    }
  }();
  collective_call call(scope.self->context, scope.self->group(over), {name, type_name<T>(), shape}, totals, nullptr);
  if (axis_count<mesh_among<Value, Names>> != 0) call.replicate_along(over);
  call.make_result(totals.shape);
  start_all_reduce(call, how);
  return call.finish();
}

template <class Op, class T, class Names, class Value>
auto fold_named([[maybe_unused]] std::string_view name, const Value& value) {
  auto own = fold_own<Op, T, Names>(value);
  if constexpr (axis_count<crossed_by<Value, Names>> == 0) {
    return own;
  } else {
    auto totals = evaluate(own);
    totals.node = {fold_across<Op, T, Names>(name, value, totals.node.memory, totals.node.memory.shape), {}};
    return totals;
  }
}

/// A function of the result of a reduction, which is stored when that is.
template <class Names, class Value>
auto finish_reduction(const Value& value) {
  if constexpr (axis_count<crossed_by<Value, Names>> == 0) {
    return value.deferred();
  } else {
    return evaluate(value);
  }
}

template <class Op, class Names, class Value>
auto reduce_named(std::string_view name, const Value& value) {
  using T = typename promotion<typename Value::value_type>::type;
  using wide = accumulator_of<T>;
  if constexpr (!check_named_collective<Names, Value>() || !check_reducible<Op, T>()) {
    return;
  } else if constexpr (!std::is_same_v<wide, T>) {
    return finish_reduction<Names>(cast<T>(fold_named<Op, wide, Names>(name, cast<wide>(value))));
  } else {
    return fold_named<Op, T, Names>(name, value);
  }
}

/// A T that begins with `count`.
template <class T, class Count>
T holding_count(Count count) {
  if constexpr (cuda_vector<T>) {
    T vector{};
    vector.x = count;
    return vector;
  } else {
    return static_cast<T>(count);
  }
}

struct divide_parts_function {
  template <class T, class Count>
  MESHAX_HOST_DEVICE T operator()(const T& sum, Count count) const {
    return map_parts([count](Count part) { return part / count; }, sum);
  }
};

/// `divide(sum, count)`. The count has the type `Count`, which is the sum's or that of its first part. Over a mesh axis
/// the blocks may differ in length, so each device's count travels with its sums.
template <class Count, class Names, class Value, class Divide>
auto mean_named(const Value& value, const Divide& divide) {
  using T = typename promotion<typename Value::value_type>::type;
  const xmap_scope& scope = *value.scope;
  const index_t count = extent_of(scope, logical_among<Value, Names>{});
  if constexpr (axis_count<mesh_among<Value, Names>> == 0) {
    return finish_reduction<Names>(divide(fold_named<sum_op, T, Names>("pmean", value), static_cast<Count>(count)));
  } else {
    using target_type = typename Value::rules_type::target_type;
    auto sums = evaluate(fold_own<sum_op, T, Names>(value));
    const block_state own = sums.node.memory;
    const auto part = [](block_state both, std::size_t offset, const dims& shape) {
      both.data += offset;
      both.shape = shape;
      return both;
    };
    block_state both = allocate_block(scope.backend(), make_dims(own.shape.product() + 1), sizeof(T));
    scope.backend()->copy_bytes(both.data, own.data, own.bytes());
    write_node<target_type>(scope, constant_node<T>{{holding_count<T>(static_cast<Count>(count))}},
                            stored_node<T, axes<>>(part(both, own.bytes(), {}), {}).values, {{0}, {1}});
    both = fold_across<sum_op, T, Names>("pmean", value, both, own.shape);
    sums.node = {part(both, 0, own.shape), {}};
    using counts = stored_node<Count, axes<>>;
    return evaluate(divide(sums, value.with_node(counts(part(both, own.bytes(), {}), {}), axes<>{}, {})));
  }
}

template <class To, class X>
auto cast_count(const X& x) {
  if constexpr (named_value<X>) {
    return cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace detail

/// The sum over the axes. Narrow types are promoted as by `+`, and integers wrap.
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
  using names = axes<Names...>;
  if constexpr (detail::check_named_collective<names, Value>()) {
    using T = typename detail::promotion<typename Value::value_type>::type;
    const auto quotient = [](const auto& sum, const auto& count) { return sum / count; };
    if constexpr (std::is_integral_v<T>) {
      using sum_type = detail::mean_sum_of<T>;
      return detail::mean_named<sum_type, names>(cast<sum_type>(value), [](const auto& sum, const auto& count) {
        return cast<detail::mean_of<T>>(cast<double>(sum) / detail::cast_count<double>(count));
      });
    } else if constexpr (detail::computes_as_float<T>) {
      return detail::mean_named<float, names>(cast<float>(value),
                                              [](const auto& sum, const auto& count) { return cast<T>(sum / count); });
    } else if constexpr (detail::complex_number<T>) {
      return detail::mean_named<decltype(T{}.real()), names>(value, quotient);
    } else if constexpr (!detail::cuda_vector<T> && requires(T sum) { sum / static_cast<T>(index_t{1}); }) {
      return detail::mean_named<T, names>(value, quotient);
    } else if constexpr (detail::check_mean<T>()) {
      using wide = detail::accumulator_of<T>;
      return detail::mean_named<detail::scalar_of<wide>, names>(
          cast<wide>(value), [](const auto& sum, const auto& count) {
            return cast<T>(detail::elementwise(detail::divide_parts_function{}, sum, count));
          });
    }
  }
}

}  // namespace meshax
