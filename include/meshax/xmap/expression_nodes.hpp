#pragma once

// An expression is a tree of nodes, which own their operands. `lower<Order>(pass, box)` gives the evaluator for one
// chunk, after computing whatever temporaries that chunk needs. `deferrals` is how deeply deferred nodes nest in it,
// and a node that can have some has `each_operand(visit)`.

#include <algorithm>
#include <tuple>
#include <vector>

#include <meshax/map/vmap_sharded.hpp>
#include <meshax/xmap/evaluator_arrays.hpp>
#include <meshax/xmap/scope.hpp>

namespace meshax::detail {

/// The work on one chunk. Its temporaries are freed with it, in stream order.
template <class Target>
struct chunk_pass {
  using executor_type = device_executor<typename Target::platform_type, axes<>>;
  static constexpr bool on_host = executor_type::on_host;

  /// Whether the pass stores this subexpression, which it then has a `keep(node, box)` for.
  template <class Node>
  static constexpr bool keeps = false;

  const xmap_scope& scope;
  std::vector<block_state> temporaries;

  executor_type executor() const { return {scope.backend()}; }
};

template <class T, class Axes>
struct stored_node {
  using value_type = T;
  using axes_type = Axes;
  static constexpr int deferrals = 0;

  block_state memory;
  leaf<T, Axes> values;

  /// The first element of `dense` has the index `start`.
  stored_node(block_state dense, const nest_index<depth_of<Axes>>& start)
      : memory(std::move(dense)), values{reinterpret_cast<T*>(memory.data), 0, {}} {
    const dims strides = dense_strides(memory.shape, 1);
    for (int d = 0; d < axis_count<Axes>; ++d) {
      values.strides[d] = strides[d];
      values.origin -= start.at[d] * strides[d];
    }
  }

  static dims shape_for(const box_for<Axes>& part) {
    dims shape{axis_count<Axes>};
    for (int d = 0; d < shape.rank; ++d) shape[d] = part.size(d);
    return shape;
  }

  static stored_node allocate(const xmap_scope& scope, const box_for<Axes>& part) {
    return {allocate_block(scope.backend(), shape_for(part), sizeof(T)), part.start};
  }

  template <class Order, class Pass>
  leaf<T, Axes> lower(Pass& /*pass*/, const box_for<Order>& /*part*/) const {
    return values;
  }
};

/// A constant, a counter, or a strided slice that the caller keeps alive.
template <class Evaluator, class Axes>
struct simple_node {
  using value_type = typename Evaluator::value_type;
  using axes_type = Axes;
  static constexpr int deferrals = 0;

  Evaluator values;

  template <class Order, class Pass>
  Evaluator lower(Pass& /*pass*/, const box_for<Order>& /*part*/) const {
    return values;
  }
};

template <class T>
using constant_node = simple_node<constant<T>, axes<>>;

template <class T, class F, class... Nodes>
struct fused_node {
  using value_type = T;
  using axes_type = merged<typename Nodes::axes_type...>;
  static constexpr int deferrals = std::max({0, Nodes::deferrals...});

  F function;
  std::tuple<Nodes...> operands;
  index_t id;  // the same in copies

  template <class Visit>
  void each_operand(const Visit& visit) const {
    std::apply([&](const auto&... operand) { (visit(operand), ...); }, operands);
  }

  template <class Order, class Pass>
  auto lower(Pass& pass, const box_for<Order>& part) const {
    if constexpr (Pass::template keeps<fused_node>) {
      return pass.keep(*this, part);
    } else {
      return lower_each<Order>(pass, part, std::index_sequence_for<Nodes...>{});
    }
  }

  template <class Order, class Pass, std::size_t... I>
  auto lower_each(Pass& pass, const box_for<Order>& part, std::index_sequence<I...> /*each*/) const {
    auto lowered = make_bundle(std::get<I>(operands).template lower<Order>(pass, part)...);
    return fused<T, F, decltype(lowered)>{function, lowered};
  }
};

template <class F, class... Nodes>
auto make_fused(const F& f, index_t id, const Nodes&... operands) {
  using T = std::remove_cvref_t<decltype(std::declval<F&>()(std::declval<typename Nodes::value_type>()...))>;
  return fused_node<T, F, Nodes...>{f, {operands...}, id};
}

template <class Order, class Target, class Evaluator, class Leaf>
auto write_chunk(const chunk_pass<Target>& pass, const Evaluator& values, const Leaf& to, const box_for<Order>& part) {
  run_nest(pass.executor(), cast_function<typename Leaf::value_type>{},
           make_bundle(evaluated_operand<chunk_pass<Target>::on_host, Order, Evaluator>{values}),
           make_bundle(written_operand<Order, Leaf>{to}), part);
}

/// Evaluates `node` over `part` into the leaf `to`, a chunk at a time.
template <class Target, class Node, class Leaf>
auto write_node(const xmap_scope& scope, const Node& node, const Leaf& to,
                const box_for<typename Leaf::axes_type>& part) {
  using list = typename Leaf::axes_type;
  using order = typename Target::template order<list>;
  for (auto chunks = scope.chunks_of(order{}, project<order, list>(part)); chunks.next();) {
    chunk_pass<Target> pass{scope, {}};
    write_chunk<order>(pass, node.template lower<order>(pass, chunks.box()), to, chunks.box());
  }
}

/// `part` of a node as a dense array with these axes. It is a copy unless the node is just that already.
template <class Target, class Axes, class Node>
auto store_node(const xmap_scope& scope, const Node& node, const box_for<Axes>& part) {
  using result = stored_node<typename Node::value_type, Axes>;
  if constexpr (std::is_same_v<Node, result>) {
    if (node.memory.shape == result::shape_for(part)) return node;
  }
  result copy = result::allocate(scope, part);
  write_node<Target>(scope, node, copy.values, part);
  return copy;
}

/// An expression that is computed once a chunk, because it would otherwise be repeated along axes that it lacks.
template <class Node>
struct staged_node {
  using value_type = typename Node::value_type;
  using axes_type = typename Node::axes_type;
  static constexpr int deferrals = Node::deferrals;

  Node node;

  template <class Visit>
  void each_operand(const Visit& visit) const {
    visit(node);
  }

  template <class Order, class Target>
  auto lower(chunk_pass<Target>& pass, const box_for<Order>& part) const {
    const auto stored = store_node<Target, axes_type>(pass.scope, node, project<axes_type, Order>(part));
    pass.temporaries.push_back(stored.memory);
    return stored.values;
  }
};

template <class Node>
staged_node<Node> make_staged(const Node& node) {
  return {node};
}

template <class Node>
inline constexpr bool is_fused_node = false;
template <class T, class F, class... Nodes>
inline constexpr bool is_fused_node<fused_node<T, F, Nodes...>> = true;

}  // namespace meshax::detail
