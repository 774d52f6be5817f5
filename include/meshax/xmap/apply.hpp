#pragma once

// Element functions on named values. One of numbers joins the expression; any other is a nested vmap over the names,
// run on each chunk.

#include <tuple>
#include <type_traits>

#include <meshax/xmap/named_value.hpp>

namespace meshax {
namespace detail {

inline dims reversed(dims values) {
  std::reverse(values.at, values.at + values.rank);
  return values;
}

/// A node with its positional extents.
template <class Node>
struct sized_node {
  using names = names_in<typename Node::axes_type>;
  static constexpr int rank = positional_rank<typename Node::axes_type>;
  using sliced_axes = joined<names, positionals<rank>>;

  Node node;
  dims positional_extents;
};

template <class Node>
sized_node<Node> make_sized(const Node& node, const dims& positional_extents) {
  return {node, positional_extents};
}

template <class X>
auto sized_node_of(const X& x) {
  if constexpr (named_value<X>) {
    return make_sized(x.node, x.positional_extents);
  } else {
    return make_sized(node_of(x), {});
  }
}

/// An array whose positional dimensions come last, as the operand of a nest over `N` that starts at `start`.
template <class Element, class T, class Axes, class... N>
auto sliced_operand(const stored_node<T, Axes>& array, const nest_index<depth_of<Axes>>& start, axes<N...> /*levels*/) {
  constexpr int rank = positional_rank<Axes>;
  constexpr bool still = std::is_const_v<Element> && !((is_last<N, axes<N...>> && has_axis<N, Axes>) || ...);
  constexpr bool packed = sizeof...(N) == 0 || same_last<axes<N...>, names_in<Axes>>;
  dims slice{rank};
  std::copy_n(array.memory.shape.at + axis_count<Axes> - rank, rank, slice.at);
  const auto first = make_view<rank>(array.values.template address<Axes>(start), slice);
  return array_operand<Element, typename decltype(first)::mapping_type, depth_of<axes<N...>>,
                       still    ? stepping::still
                       : packed ? stepping::packed
                                : stepping::strided>{
      first.data_handle(), {array.values.template stride<N>()...}, first.mapping()};
}

template <class Names, class Target, class Node>
auto input_operand(chunk_pass<Target>& pass, const sized_node<Node>& input, const box_for<Names>& part) {
  using list = typename sized_node<Node>::sliced_axes;
  using T = typename Node::value_type;
  if constexpr (std::is_same_v<Node, constant_node<T>>) {
    return value_operand<T>{input.node.values.value};
  } else if constexpr (is_deferred<Node>) {
    using stored = typename Node::stored_type;
    return input_operand<Names>(pass, sized_node<stored>{input.node.settled(pass.scope), input.positional_extents},
                                part);
  } else {
    const auto needed = with_ranges<Names>(pass.scope.whole_box(list{}, input.positional_extents), list{}, part);
    if constexpr (std::is_same_v<Node, stored_node<T, list>>) {
      return sliced_operand<const T>(input.node, needed.start, Names{});
    } else {
      const auto stored = store_node<Target, list>(pass.scope, input.node, needed);
      pass.temporaries.push_back(stored.memory);
      return sliced_operand<const T>(stored, needed.start, Names{});
    }
  }
}

template <class T, int Rank, class F, class... Nodes>
struct applied_node {
  using value_type = T;
  using names = merged<typename sized_node<Nodes>::names...>;
  using axes_type = joined<names, positionals<Rank>>;
  static constexpr int deferrals = std::max({0, Nodes::deferrals...});

  F function;
  std::tuple<sized_node<Nodes>...> inputs;

  template <class Visit>
  void each_operand(const Visit& visit) const {
    std::apply([&](const auto&... input) { (visit(input.node), ...); }, inputs);
  }

  template <class Order, class Target>
  auto lower(chunk_pass<Target>& pass, const box_for<Order>& part) const {
    return run(pass, project<axes_type, Order>(part), std::index_sequence_for<Nodes...>{});
  }

  template <class Target, std::size_t... I>
  auto run(chunk_pass<Target>& pass, const box_for<axes_type>& part, std::index_sequence<I...> /*each*/) const {
    const auto result = stored_node<T, axes_type>::allocate(pass.scope, part);
    pass.temporaries.push_back(result.memory);
    const box_for<names> elements = project<names, axes_type>(part);
    box_for<names> from_zero{};
    for (int level = 0; level < depth_of<names>; ++level) from_zero.stop.at[level] = elements.size(level);
    run_nest(pass.executor(), function, make_bundle(input_operand<names>(pass, std::get<I>(inputs), elements)...),
             make_bundle(sliced_operand<T>(result, part.start, names{})), from_zero, true);
    return result.values;
  }
};

template <class T, int Rank, class F, class... Nodes>
auto make_applied(const F& function, const sized_node<Nodes>&... inputs) {
  return applied_node<std::remove_cv_t<T>, Rank, F, Nodes...>{function, {inputs...}};
}

/// An operand with the types and extents that the function will get, and no memory.
template <class X>
auto outline_operand(const X& x) {
  if constexpr (named_value<X>) {
    using T = const typename X::value_type;
    return make_operand<mapped_dims<broadcast>, T>(
        make_view<X::rank>(static_cast<T*>(nullptr), reversed(x.positional_extents)));
  } else {
    return value_operand<X>{x};
  }
}

/// What run_nest checks, for a function that it sees only as part of an expression.
template <class F, class... X>
auto check_fused([[maybe_unused]] const F& function, const X&... operands) {
  [[maybe_unused]] const auto& first = first_named(operands...);
  using pass = chunk_pass<typename std::remove_cvref_t<decltype(first)>::rules_type::target_type>;
  if constexpr (!pass::on_host) {
    check_device_function<F>();
    const typename pass::executor_type executor{first.scope->backend()};
    executor.check_members(function);
    (check_operand(executor, outline_operand(operands)), ...);
  }
}

/// A lanewise function in an expression. It gets a pack of one lane for each operand that is `Named`, since a division
/// of plain integers may trap where select would drop the result.
template <class T, class F, bool... Named>
struct one_lane_function : own_function {
  F function;

  template <class... A>
  T operator()(A... values) const {
    return pack<T, 1>(call_on_host(function, std::conditional_t<Named, pack<A, 1>, A>(values)...))[0];
  }
  template <class Result, class... A>
  MESHAX_DEVICE T on_device(A... values) const {
    return pack<T, 1>(call_on_device(function, std::conditional_t<Named, pack<A, 1>, A>(values)...))[0];
  }
};

/// A named value holds a struct whole.
template <class Form, class... Slices>
auto only_slice([[maybe_unused]] const result_list<Form, Slices...>& list) {
  if constexpr (adapted_struct<Form>) {
    return result_slice<Form, 0>{};
  } else {
    static_assert(sizeof...(Slices) == 1, "meshax: apply takes a function of one result; call it once for each");
    return std::get<0>(list.slices);
  }
}

}  // namespace detail

/// Calls an element function of any kind for each index of the operands' logical axes, lazily. As in vmap, it gets a
/// slice for an operand with positional dimensions, and may describe a slice as its one result.
template <std::copy_constructible F, class... X>
  requires detail::named_operands<X...>
auto apply(const F& function, const X&... operands) {
  using detail::function_kind;
  const auto outlines = detail::make_bundle(detail::outline_operand(operands)...);
  constexpr function_kind kind = detail::mark_of<F>::kind;
  constexpr bool fuses = (kind == function_kind::plain || kind == function_kind::lanewise) &&
                         ((decltype(detail::sized_node_of(operands))::rank == 0) && ...) && !requires {
                           detail::describe_results(function, detail::outline_operand(operands).shape()...);
                         };
  const auto slice = detail::only_slice(detail::result_slices<1>(function, outlines));
  using slice_type = std::remove_cvref_t<decltype(slice)>;
  if constexpr (fuses) {
    detail::check_fused(detail::unmarked(function), operands...);
    using T = typename slice_type::value_type;
    if constexpr (kind == function_kind::lanewise && detail::lane_value<T> &&
                  ((!named_value<X> || detail::lane_value<typename detail::node_type_of<X>::value_type>) && ...)) {
      using packed = detail::one_lane_function<T, detail::unmarked_type<F>, named_value<X>...>;
      return detail::elementwise(packed{{}, detail::unmarked(function)}, operands...);
    } else {
      return detail::elementwise(detail::unmarked(function), operands...);
    }
  } else {
    const auto& first = detail::first_named(operands...);
    using rules_type = typename std::remove_cvref_t<decltype(first)>::rules_type;
    auto node = detail::make_applied<typename slice_type::value_type, slice_type::rank>(
        function, detail::sized_node_of(operands)...);
    if constexpr (rules_type::template check_together<typename decltype(node)::axes_type>())
      return first.with_node(std::move(node), detail::varying_in<X...>{}, detail::reversed(slice.shape));
  }
}

}  // namespace meshax
