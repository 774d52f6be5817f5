#pragma once

// The kernels that fold one chunk of an expression.

#include <algorithm>
#include <bit>

#include <meshax/collective/fold.hpp>
#include <meshax/map/gpu_plan.hpp>
#include <meshax/map/held_run.hpp>
#include <meshax/primitives/grid_stride.hpp>
#include <meshax/primitives/group_reduce.hpp>
#include <meshax/primitives/unroll.hpp>
#include <meshax/xmap/expression_nodes.hpp>

namespace meshax::detail {

/// Bit `level` is set for each level that `Kept` lacks.
template <class Order, class Kept>
inline constexpr unsigned folded_levels = 0;
template <class... A, class Kept>
inline constexpr unsigned folded_levels<axes<A...>, Kept> =
    (0U | ... | (has_axis<A, Kept> ? 0U : 1U << place_of<A, axes<A...>>));

/// Whether the folded levels are the innermost ones, so that a result's terms follow each other.
template <unsigned Folded, int Depth>
inline constexpr bool folds_inner_levels = Folded + (Folded & (~Folded + 1)) == 1U << Depth;

template <class T, int Depth>
using strided_output =
    array_operand<T, cuda::std::layout_right::mapping<cuda::std::extents<index_t>>, Depth, stepping::strided>;

template <class T, class Axes, class... A>
strided_output<T, sizeof...(A)> output_from(const leaf<T, Axes>& values, const nest_index<sizeof...(A)>& start,
                                            axes<A...> /*order*/) {
  return {values.template address<axes<A...>>(start), {values.template stride<A>()...}, {}};
}

/// The terms of one result, as runs along the innermost level. The cuts do not depend on addresses, so neither does the
/// order of a sum.
struct term_runs {
  index_t count;
  index_t in_a_row;
  int length = 1;
  bool words = false;   ///< whether a whole run is one load of each leaf
  int margin = 0;       ///< as in run_plan
  bool adjoin = false;  ///< whether a row's neighbours can be its margins
};

/// The lanes of a group that can read each other's registers.
template <class Group>
MESHAX_DEVICE auto warp_of(const Group& members) {
  if constexpr (shuffle_group<Group>) {
    return members;
  } else {
    return members.warp();
  }
}

/// Folds one of `parts` interleaved shares of one result. The share's number is the index of the outermost folded
/// level.
template <class T, class Op, class Order, unsigned Folded, class Evaluator>
struct fold_share_step {
  using operand = evaluated_operand<false, Order, Evaluator>;
  static constexpr int depth = axis_count<Order>;
  static constexpr int inner = depth - 1;
  static constexpr int outermost = std::countr_zero(Folded);
  static constexpr int word_length = Folded >> inner != 0 ? mix_of<operand>::value.run_length() : 0;

  operand values;
  nest_box<depth> box;
  term_runs runs;
  index_t parts;
  T identity;
  nest_box<depth> shares;
  strided_output<T, depth> totals;
  bool adds;  ///< to what `totals` holds

  static term_runs cut([[maybe_unused]] const operand& source, const nest_box<depth>& over, index_t terms) {
    const index_t row = over.size(inner);
    if constexpr (word_length != 0) {
      if (row >= least_runs_a_row * word_length) {
        array_walk arrays[mix_of<operand>::value.arrays];
        walk_list<depth> list{arrays, over.start};
        each_array(source, list);
        const index_t in_a_row = ceil_div(row, word_length);
        const dims sizes = sizes_of(over);
        const int margin = margin_from_start(arrays, sizes, word_length);
        return {terms / row * in_a_row, in_a_row, word_length, true, margin, rows_adjoin(arrays, sizes)};
      }
    }
    return {terms, row};
  }

  MESHAX_HOST_DEVICE index_t count() const { return shares.count(); }

  template <class Group = solo_group>
  MESHAX_DEVICE void operator()(index_t item, const Group& members = {}) const {
    const nest_index<depth> share = shares.locate(item);
    T& out = totals.at(share);
    nest_index<depth> index;
    for (int level = 0; level < depth; ++level) index.at[level] = box.start.at[level] + share.at[level];
    T total = identity;
    const index_t stride = parts * members.size();
    index_t first = share.at[outermost] * members.size();
    if constexpr (sums_in_blocks<Op, T>) {
      const index_t a_block = (runs.words ? block_terms / greater(1, word_length) : block_terms) * stride;
      for (T block = identity; first < runs.count; carry(block, total)) {
        for (const index_t stop = lesser(runs.count, first + a_block); first < stop; first += stride)
          add_run(block, index, first + members.rank(), members);
      }
    } else {
      for (; first < runs.count; first += stride) add_run(total, index, first + members.rank(), members);
    }
    total = reduce_over(members, total, Op{});
    if (members.rank() == 0) out = adds ? call_on_device(Op{}, out, total) : total;
  }

  /// Every member makes the call, even if there is no run of its `number`.
  template <class Group>
  MESHAX_DEVICE void add_run(T& total, nest_index<depth> index, index_t number,
                             [[maybe_unused]] const Group& members) const {
    index_t rest = number;
    for (int level = inner; level > outermost; --level) {
      if ((Folded >> level & 1) == 0) continue;
      const index_t size = level == inner ? runs.in_a_row : box.size(level);
      index.at[level] = box.start.at[level] + rest % size;
      rest /= size;
    }
    index.at[outermost] = box.start.at[outermost] + rest;
    if constexpr (word_length == 0) {
      if (number < runs.count) add(total, values, index);
    } else {
      const interval row{box.start.at[inner], box.stop.at[inner]};
      const index_t first = index.at[inner] = row.start + (index.at[inner] - row.start) * runs.length;
      const index_t end = number < runs.count ? lesser(first + runs.length, row.stop) : first;
      if (runs.words) {
        const input_runs<word_length, depth, decltype(warp_of(members))> load(warp_of(members), index, end,
                                                                              readable(index), runs.margin);
        const auto held = with_arrays(values, load);
        if (load.whole) {
          MESHAX_DETAIL_UNROLLED
          for (int k = 0; k < word_length; ++k, ++index.at[inner]) add(total, held, run_index<depth>{index, {k}});
          return;
        }
      }
      MESHAX_DETAIL_ROLLED
      for (; index.at[inner] < end; ++index.at[inner]) add(total, values, index);
    }
  }

  /// The row of `index`, and the margins that its neighbours give it.
  MESHAX_DEVICE interval readable([[maybe_unused]] const nest_index<depth>& index) const {
    interval row{box.start.at[inner], box.stop.at[inner]};
    if constexpr (depth > 1) {
      const int margin = runs.adjoin ? runs.margin : 0;
      if (index.at[inner - 1] > box.start.at[inner - 1]) row.start -= margin;
      if (index.at[inner - 1] + 1 < box.stop.at[inner - 1]) row.stop += margin;
    }
    return row;
  }

  template <class Source, class Index>
  MESHAX_DEVICE static void add(T& total, const Source& source, const Index& index) {
    total = call_on_device(Op{}, total, convert_on_device<T>(source.at(index)));
  }
};

/// A box from zero, with an index for each result of folding `part`.
template <int Depth>
nest_box<Depth> results_of(unsigned folded, const nest_box<Depth>& part) {
  nest_box<Depth> results{};
  for (int level = 0; level < Depth; ++level)
    results.stop.at[level] = (folded >> level & 1) != 0 ? 1 : part.size(level);
  return results;
}

/// The groups of `threads` threads that should share each result of `length` terms, to fill a GPU.
inline index_t groups_a_result(index_t results, index_t length, index_t threads) {
  constexpr index_t enough_threads = 1 << 18;
  constexpr index_t least_a_thread = 16;
  return std::min({enough_threads / (results * threads), length / (threads * least_a_thread), threads * 256});
}

/// Where the innermost level is folded, a warp takes each result, and otherwise a thread, so reads coalesce. If that
/// is too few threads to fill a GPU, several take each result, and a second kernel folds their shares.
template <class Op, class Order, class Pass, class Evaluator, class T, class Kept>
auto fold_on_gpu(Pass& pass, const Evaluator& values, const leaf<T, Kept>& totals, const box_for<Order>& part,
                 T identity) {
  constexpr unsigned folded = folded_levels<Order, Kept>;
  constexpr int depth = axis_count<Order>;
  constexpr bool by_warp = folded >> (depth - 1) != 0;
  const auto launch = [&]<class E>(const E& source, const box_for<Order>& over, index_t length, index_t parts,
                                   const strided_output<T, depth>& out, const box_for<Order>& shares) {
    using step_type = fold_share_step<T, Op, Order, folded, E>;
    const step_type step{{source}, over,      step_type::cut({source}, over, length), parts, identity, shares,
                         out,      parts == 1};
    const auto gpu = pass.executor();
    if constexpr (by_warp) {
      launch_groups<warp_threads>(gpu, most_map_blocks, step);
    } else {
      launch_items(gpu, most_map_blocks, step);
    }
  };

  const box_for<Order> results = results_of(folded, part);
  const index_t length = part.count() / results.count();
  const index_t parts = groups_a_result(results.count(), length, by_warp ? warp_threads : 1);
  const auto out = output_from(totals, part.start, Order{});
  if (parts <= 1) return launch(values, part, length, 1, out, results);

  box_for<Order> shares = results;
  shares.stop.at[std::countr_zero(folded)] = parts;
  const auto partial = stored_node<T, Order>::allocate(pass.scope, shares);
  launch(values, part, length, parts, output_from(partial.values, shares.start, Order{}), shares);
  launch(partial.values, shares, parts, 1, out, results);
}

}  // namespace meshax::detail
