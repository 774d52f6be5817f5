#pragma once

// Computes an expression in one pass with the deferred nodes that it needs. A *row* is the elements that one result of
// a reduction folds. The stages of a pass are the reductions that have its levels and the same rows, and the functions
// of their results. Every other deferred node is computed first, in a pass of its own.

#include <algorithm>
#include <tuple>
#include <type_traits>

#include <meshax/xmap/cpu_fusion.hpp>
#include <meshax/xmap/gpu_fusion.hpp>

namespace meshax::detail {

/// Types of work, each after those that it needs.
template <class... Works>
struct work_list {
  template <class Work>
  using with = std::conditional_t<(std::is_same_v<Work, Works> || ...), work_list, work_list<Works..., Work>>;
};

/// The axes that the first reduction over the levels `Order` keeps, or none.
template <class Order, class... Nodes>
struct first_rows_in : std::type_identity<none> {};
template <class Order, class First, class... Rest>
struct first_rows_in<Order, First, Rest...> : first_rows_in<Order, Rest...> {};
template <class Order, class T, class F, class... Nodes, class... Rest>
struct first_rows_in<Order, fused_node<T, F, Nodes...>, Rest...> : first_rows_in<Order, Nodes..., Rest...> {};
template <class Order, class Target, class Node, class... Rest>
struct first_rows_in<Order, deferred_node<value_work<Target, Node>>, Rest...> : first_rows_in<Order, Node, Rest...> {};
template <class Order, class Target, class Op, class T, class Kept, class Node, class... Rest>
struct first_rows_in<Order, deferred_node<fold_work<Target, Op, T, Order, Kept, Node>>, Rest...>
    : std::type_identity<Kept> {};

template <class Order, class Rows, class Work>
constexpr bool is_stage() {
  if constexpr (std::is_same_v<Rows, none>) {
    return false;
  } else if constexpr (is_fold_work<Work>) {
    return std::is_same_v<typename Work::order, Order> && same_axes<typename Work::axes_type, Rows>;
  } else {
    return same_axes<typename Work::axes_type, Rows>;
  }
}

/// `Found`, and the stages of `Nodes`.
template <class Order, class Rows, class Found, class... Nodes>
struct stages_in : std::type_identity<Found> {};
template <class Order, class Rows, class Found, class First, class Second, class... Rest>
struct stages_in<Order, Rows, Found, First, Second, Rest...>
    : stages_in<Order, Rows, typename stages_in<Order, Rows, Found, First>::type, Second, Rest...> {};
template <class Order, class Rows, class Found, class T, class F, class... Nodes>
struct stages_in<Order, Rows, Found, fused_node<T, F, Nodes...>> : stages_in<Order, Rows, Found, Nodes...> {};
template <class Order, class Rows, class Found, class Work>
  requires(is_stage<Order, Rows, Work>())
struct stages_in<Order, Rows, Found, deferred_node<Work>> {
  using type = typename stages_in<Order, Rows, Found, typename Work::node_type>::type::template with<Work>;
};

/// Computes the deferred nodes that are no stages and have at least `least` deferrals.
template <class Order, class Rows, class Node>
auto settle_others([[maybe_unused]] const xmap_scope& scope, [[maybe_unused]] const Node& node,
                   [[maybe_unused]] int least) {
  if constexpr (is_deferred<Node>) {
    if constexpr (is_stage<Order, Rows, typename Node::work_type>()) {
      if (!node.state->result) settle_others<Order, Rows>(scope, node.state->pending().node, least);
    } else if (Node::deferrals >= least) {
      node.settled(scope);
    }
  } else if constexpr (Node::deferrals != 0) {
    using rows = std::conditional_t<is_fused_node<Node>, Rows, none>;
    node.each_operand([&](const auto& operand) { settle_others<Order, rows>(scope, operand, least); });
  }
}

/// The deepest go first, since they may take the others in as stages.
template <class Order, class Rows, class Node>
auto settle_others(const xmap_scope& scope, const Node& node) {
  for (int least = Node::deferrals; least > 0; --least) settle_others<Order, Rows>(scope, node, least);
}

/// After settle_others, the deferred nodes without a result are the stages.
template <class Order, class Rows, class Node, class Lists>
void list_stages([[maybe_unused]] const Node& node, [[maybe_unused]] Lists& lists) {
  if constexpr (is_deferred<Node>) {
    if constexpr (is_stage<Order, Rows, typename Node::work_type>()) {
      auto& list = std::get<stage_list<typename Node::work_type>>(lists);
      if (node.state->result || std::ranges::find(list, node.state) != list.end()) return;
      list.push_back(node.state);
      list_stages<Order, Rows>(node.state->pending().node, lists);
    }
  } else if constexpr (is_fused_node<Node> && Node::deferrals != 0) {
    node.each_operand([&](const auto& operand) { list_stages<Order, Rows>(operand, lists); });
  }
}

template <class Work>
auto allocate_result(const xmap_scope& scope, deferred_state<Work>& state) {
  using list = typename Work::axes_type;
  state.result = stored_node<typename Work::value_type, list>::allocate(
      scope, scope.whole_box(list{}, state.pending().positional_extents));
  return state.stored().values;
}

/// A longer chain is cut into several passes, which bounds the code of each.
inline constexpr std::size_t most_stages = 12;

/// Computes the stages of `root` and writes it to `to`, if one pass can and should. Says whether it did.
template <class Target, class Order, class Rows, class Root, class Leaf, class... Works>
auto fuse(const xmap_scope& scope, const Root& root, const Leaf& to, const box_for<Order>& all,
          work_list<Works...> /*works*/) {
  constexpr unsigned folded = folded_levels<Order, Rows>;
  using fusion = std::conditional_t<chunk_pass<Target>::on_host, cpu_fusion<Target, Order, folded, Root, Works...>,
                                    gpu_fusion<Target, Order, folded, Root, Works...>>;
  if constexpr (fusion::template is_possible<Leaf>()) {
    auto chunks = scope.chunks_of(Order{}, all);
    if (!chunks.next()) return false;
    const box_for<Order> first = chunks.box();
    // A schedule that cuts the rows into chunks asks for no more than a chunk at a time.
    if (first.count() / results_of(folded, first).count() != all.count() / results_of(folded, all).count())
      return false;

    settle_others<Order, Rows>(scope, root);
    std::tuple<stage_list<Works>...> stages;
    list_stages<Order, Rows>(root, stages);
    const auto each_stage = [&](const auto& visit) {
      std::apply([&](const auto&... lists) { (std::ranges::for_each(lists, visit), ...); }, stages);
    };
    int passes = std::is_same_v<Leaf, no_output> ? 0 : 1;
    each_stage([&](const auto& /*stage*/) { ++passes; });
    if (passes < 2 || !fusion::pays(stages, first)) return false;

    each_stage([&](const auto& stage) { allocate_result(scope, *stage); });
    do {
      fusion::run(scope, stages, root, to, chunks.box());
    } while (chunks.next());
    each_stage([](const auto& stage) { stage->work.reset(); });
    return true;
  } else {
    return false;
  }
}

template <class... Works>
constexpr bool worth_fusing(work_list<Works...> /*works*/, std::size_t least) {
  return sizeof...(Works) >= least && sizeof...(Works) <= most_stages;
}

/// write_node for all of this device's part.
template <class Target, class Node, class Leaf>
auto write_value(const xmap_scope& scope, const Node& node, const Leaf& to,
                 const box_for<typename Leaf::axes_type>& all) {
  using order = typename Target::template order<typename Leaf::axes_type>;
  if constexpr (Node::deferrals != 0) {
    using rows = typename first_rows_in<order, Node>::type;
    using works = typename stages_in<order, rows, work_list<>, Node>::type;
    if constexpr (worth_fusing(works{}, 1)) {
      if (fuse<Target, order, rows>(scope, node, to, project<order, typename Leaf::axes_type>(all), works{})) return;
    }
    settle_others<order, none>(scope, node);
  }
  write_node<Target>(scope, node, to, all);
}

/// store_node for all of this device's part.
template <class Target, class Axes, class Node>
auto store_value(const xmap_scope& scope, const Node& node, const box_for<Axes>& all) {
  if constexpr (is_deferred<Node> && std::is_same_v<typename Node::axes_type, Axes>) {
    return node.settled(scope);
  } else if constexpr (Node::deferrals == 0) {
    return store_node<Target, Axes>(scope, node, all);
  } else {
    auto copy = stored_node<typename Node::value_type, Axes>::allocate(scope, all);
    write_value<Target>(scope, node, copy.values, all);
    return copy;
  }
}

// `compute_deferred` gives a deferred node its result.

template <class Target, class Node>
auto compute_deferred(const xmap_scope& scope, const std::shared_ptr<deferred_state<value_work<Target, Node>>>& state) {
  using list = typename Node::axes_type;
  const value_work<Target, Node>& work = state->pending();
  state->result = store_value<Target, list>(scope, work.node, scope.whole_box(list{}, work.positional_extents));
}

template <class Target, class Op, class T, class Order, class Kept, class Node>
auto compute_deferred(const xmap_scope& scope,
                      const std::shared_ptr<deferred_state<fold_work<Target, Op, T, Order, Kept, Node>>>& state) {
  using work_type = fold_work<Target, Op, T, Order, Kept, Node>;
  const work_type& work = state->pending();
  const box_for<Order> all = scope.whole_box(Order{}, work.positional_extents);
  using works = typename stages_in<Order, Kept, work_list<>, Node>::type::template with<work_type>;
  if constexpr (worth_fusing(works{}, 2)) {
    if (fuse<Target, Order, Kept>(scope, deferred_node<work_type>(state), no_output{}, all, works{})) return;
  }
  settle_others<Order, none>(scope, work.node);
  fold_locally<Target, Op, Order>(scope, work.node, allocate_result(scope, *state), all);
}

}  // namespace meshax::detail
