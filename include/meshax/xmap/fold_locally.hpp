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

/// Folds this device's part of a node, over the axes `All`, into an array with the axes `Kept`.
template <class Target, class Op, class All, class Kept, class Node, class T>
auto fold_locally(const xmap_scope& scope, const Node& node, const dims& positional_extents, T identity) {
  using order = typename Target::template order<All>;
  constexpr bool on_host = chunk_pass<Target>::on_host;
  constexpr unsigned folded = folded_levels<order, Kept>;
  const box_for<Kept> kept = scope.whole_box(Kept{}, positional_extents);
  const box_for<order> all = scope.whole_box(order{}, positional_extents);
  const auto fresh = [&] { return store_node<Target, Kept>(scope, constant_node<T>{{identity}}, kept); };
  auto totals = fresh();
  if (all.count() == 0) return totals;

  std::optional<stored_node<T, Kept>> blocks;
  if constexpr (sums_in_blocks<Op, T>) {
    auto chunks = scope.chunks_of(order{}, all);
    if (chunks.next() && needs_blocks<on_host, T>(folded, all, chunks.box())) blocks = fresh();
  }
  const leaf<T, Kept> sums = blocks ? blocks->values : totals.values;
  for (auto chunks = scope.chunks_of(order{}, all); chunks.next();) {
    chunk_pass<Target> pass{scope, {}};
    const box_for<order> chunk = chunks.box();
    const auto values = node.template lower<order>(pass, chunk);
    const auto limits = blocks ? block_limits<on_host, T>(folded, chunk) : nest_index<depth_of<order>>{};
    for (chunk_walk parts(chunk, limits); parts.next();) {
      const box_for<order> part = parts.box();
      fold_chunk<Op, order>(pass, values, sums, part, identity);
      if constexpr (sums_in_blocks<Op, T>) {
        if (!blocks) continue;
        using levels = typename Target::template order<Kept>;
        using operand = written_operand<levels, leaf<T, Kept>>;
        run_nest(pass.executor(), carry_function{}, make_bundle(), make_bundle(operand{sums}, operand{totals.values}),
                 project<levels, order>(part));
      }
    }
  }
  return totals;
}

}  // namespace meshax::detail
