#pragma once

// Folds all of a device's chunks of an expression. A long sum of floats goes in blocks, as primitives/sums.hpp says.

#include <optional>

#include <meshax/primitives/sums.hpp>
#include <meshax/xmap/local_reduce.hpp>

namespace meshax::detail {

struct carry_function : own_function {
  template <class T>
  void operator()(T& block, T& total) const {
    carry(block, total);
  }
  template <class Result, class T>
  MESHAX_DEVICE void on_device(T& block, T& total) const {
    carry(block, total);
  }
};

/// The limits that cut `part` into blocks, in each of which fold_chunk adds at most `block_terms` terms in a row. A
/// GPU's kernel makes its own blocks.
template <bool OnHost, class T, int Depth>
nest_index<Depth> block_limits([[maybe_unused]] unsigned folded, [[maybe_unused]] const nest_box<Depth>& part) {
  nest_index<Depth> limits{};
  if constexpr (OnHost) {
    if ((folded >> (Depth - 1) & 1) != 0) limits.at[Depth - 1] = row_lanes<T> * block_terms;
    index_t terms = block_terms;
    for (int level = Depth - 2; level >= 0; --level) {
      if ((folded >> level & 1) == 0) continue;
      limits.at[level] = terms;
      terms /= std::clamp<index_t>(part.size(level), 1, terms);
    }
  }
  return limits;
}

/// Whether some result would get more than one block of terms.
template <bool OnHost, class T, int Depth>
bool needs_blocks(unsigned folded, const nest_box<Depth>& all, const nest_box<Depth>& first_chunk) {
  index_t terms = 1;
  for (int level = 0; level < Depth; ++level) {
    if ((folded >> level & 1) == 0) continue;
    const bool each_index_adds = OnHost && level < Depth - 1;
    if (OnHost && !each_index_adds && first_chunk.size(level) > row_lanes<T> * block_terms) return true;
    terms *= each_index_adds ? all.size(level) : ceil_div(all.size(level), first_chunk.size(level));
  }
  return terms > block_terms;
}

/// The totals of a fold over the levels `Order`, which has room for them already.
template <class Target, class Op, class Order, class T, class Kept>
class running_fold {
 public:
  static constexpr bool on_host = chunk_pass<Target>::on_host;
  static constexpr unsigned folded = folded_levels<Order, Kept>;

  running_fold(const xmap_scope& scope, const leaf<T, Kept>& totals, const box_for<Order>& all) : totals_(totals) {
    const constant_node<T> identity{{Op::template identity<T>()}};
    write_node<Target>(scope, identity, totals, project<Kept, Order>(all));
    if constexpr (sums_in_blocks<Op, T>) {
      auto chunks = scope.chunks_of(Order{}, all);
      if (chunks.next() && needs_blocks<on_host, T>(folded, all, chunks.box()))
        blocks_ = store_node<Target, Kept>(scope, identity, project<Kept, Order>(all));
    }
  }

  template <class Evaluator>
  auto add(chunk_pass<Target>& pass, const Evaluator& values, const box_for<Order>& chunk) const {
    if (!blocks_) return fold_chunk<Op, Order>(pass, values, totals_, chunk, Op::template identity<T>());
    if constexpr (sums_in_blocks<Op, T>) {
      using levels = typename Target::template order<Kept>;
      using operand = written_operand<levels, leaf<T, Kept>>;
      for (chunk_walk parts(chunk, block_limits<on_host, T>(folded, chunk)); parts.next();) {
        fold_chunk<Op, Order>(pass, values, blocks_->values, parts.box(), Op::template identity<T>());
        run_nest(pass.executor(), carry_function{}, make_bundle(),
                 make_bundle(operand{blocks_->values}, operand{totals_}), project<levels, Order>(parts.box()));
      }
    }
  }

 private:
  leaf<T, Kept> totals_;
  std::optional<stored_node<T, Kept>> blocks_;
};

/// Folds a node over `all` into `totals`.
template <class Target, class Op, class Order, class Node, class T, class Kept>
auto fold_locally(const xmap_scope& scope, const Node& node, const leaf<T, Kept>& totals, const box_for<Order>& all) {
  const running_fold<Target, Op, Order, T, Kept> fold(scope, totals, all);
  for (auto chunks = scope.chunks_of(Order{}, all); chunks.next();) {
    chunk_pass<Target> pass{scope, {}};
    fold.add(pass, node.template lower<Order>(pass, chunks.box()), chunks.box());
  }
}

}  // namespace meshax::detail
