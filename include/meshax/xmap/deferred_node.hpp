#pragma once

// A result that is computed when it is first needed, and then kept: a reduction within one device, or a function of
// such results. Until then, what uses it may take it in as a *stage* of its own pass, as fusion.hpp does.

#include <algorithm>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/xmap/expression_nodes.hpp>

namespace meshax::detail {

/// The fold of a node over the levels `Order`, down to the axes `Kept`.
template <class Target, class Op, class T, class Order, class Kept, class Node>
struct fold_work {
  using value_type = T;
  using axes_type = Kept;
  using node_type = Node;
  using operator_type = Op;
  using order = Order;

  Node node;
  dims positional_extents;
};

/// All of a node.
template <class Target, class Node>
struct value_work {
  using value_type = typename Node::value_type;
  using axes_type = typename Node::axes_type;
  using node_type = Node;

  Node node;
  dims positional_extents;
};

template <class Work>
concept is_fold_work = requires { typename Work::operator_type; };

/// The copies of a deferred node share one. It has its work until it has its result, and both within a fused pass.
template <class Work>
struct deferred_state {
  std::optional<Work> work;
  std::optional<stored_node<typename Work::value_type, typename Work::axes_type>> result;

  const Work& pending() const { return work.value(); }   // NOLINT(bugprone-unchecked-optional-access)
  const auto& stored() const { return result.value(); }  // NOLINT(bugprone-unchecked-optional-access)
};

template <class Work>
struct deferred_node {
  using value_type = typename Work::value_type;
  using axes_type = typename Work::axes_type;
  using work_type = Work;
  using stored_type = stored_node<value_type, axes_type>;
  static constexpr int deferrals = 1 + Work::node_type::deferrals;

  std::shared_ptr<deferred_state<Work>> state = std::make_shared<deferred_state<Work>>();

  explicit deferred_node(Work work) { state->work.emplace(std::move(work)); }
  explicit deferred_node(std::shared_ptr<deferred_state<Work>> shared) : state(std::move(shared)) {}
  explicit deferred_node(stored_type result) { state->result = std::move(result); }

  /// fusion.hpp has `compute_deferred`.
  auto settled(const xmap_scope& scope) const {
    if (!state->result) {
      compute_deferred(scope, state);
      state->work.reset();
    }
    return state->stored();
  }

  template <class Order, class Pass>
  auto lower(Pass& pass, const box_for<Order>& /*part*/) const {
    return settled(pass.scope).values;
  }
};

template <class Work>
deferred_node<Work> defer(Work work) {
  return deferred_node<Work>(std::move(work));
}

template <class Target, class Op, class T, class... Levels, class... Kept, class Node>
auto defer_fold(axes<Levels...> /*order*/, axes<Kept...> /*kept*/, const Node& node, const dims& positional_extents) {
  return defer(
      fold_work<Target, Op, std::remove_cv_t<T>, axes<Levels...>, axes<Kept...>, Node>{node, positional_extents});
}

/// A reduction of an expression with this many deferrals runs at once, which bounds the types and code of a long chain.
inline constexpr int most_deferrals = 8;

template <class Node>
inline constexpr bool is_deferred = false;
template <class Work>
inline constexpr bool is_deferred<deferred_node<Work>> = true;

/// Whether an expression has a deferred operand with all of these axes.
template <class Node, class Axes>
inline constexpr bool has_deferred_over = false;
template <class Work, class Axes>
inline constexpr bool has_deferred_over<deferred_node<Work>, Axes> = is_subset<Axes, typename Work::axes_type>;
template <class T, class F, class... Nodes, class Axes>
// NOLINTNEXTLINE(misc-redundant-expression)
inline constexpr bool has_deferred_over<fused_node<T, F, Nodes...>, Axes> = (has_deferred_over<Nodes, Axes> || ...);

/// The most nodes of one type that a pass tells apart.
inline constexpr int most_alike = 3;

/// How often the type `Part` occurs in an expression, up to `most_alike`.
template <class Part, class Node>
inline constexpr int uses_below = 0;

template <class Part, class Node>
inline constexpr int uses_in = std::is_same_v<Part, Node> ? 1 : std::min(most_alike, uses_below<Part, Node>);

template <class Part, class T, class F, class... Nodes>
inline constexpr int uses_below<Part, fused_node<T, F, Nodes...>> = (0 + ... + uses_in<Part, Nodes>);
template <class Part, class Work>
inline constexpr int uses_below<Part, deferred_node<Work>> = uses_in<Part, typename Work::node_type>;

/// The deferred nodes of one type that a pass computes.
template <class Work>
using stage_list = std::vector<std::shared_ptr<deferred_state<Work>>>;

/// In place of the leaf that a pass writes, where its last stage is all that is wanted.
struct no_output {};

}  // namespace meshax::detail
