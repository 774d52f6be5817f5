#pragma once

// Folds one chunk of an expression into an array that lacks some of its axes.

#include <algorithm>
#include <bit>
#include <type_traits>

#include <meshax/collective/reduction.hpp>
#include <meshax/primitives/grid_stride.hpp>
#include <meshax/primitives/group_reduce.hpp>
#include <meshax/simd/math.hpp>
#include <meshax/xmap/expression_nodes.hpp>

namespace meshax::detail {

template <class Op>
struct fold_into {
  template <class Value, class T>
  void operator()(Value value, T& total) const {
    total = Op{}(total, static_cast<T>(value));
  }
};

/// `Op` in each lane. The compiler does not vectorise the last steps of a fold by itself.
template <class Op, class T, int Lanes>
MESHAX_HOST_DEVICE pack<T, Lanes> fold_packs(const pack<T, Lanes>& a, const pack<T, Lanes>& b) {
  if constexpr (!std::is_same_v<Op, sum_op>) {
    return std::is_same_v<Op, max_op> ? meshax::max(a, b) : meshax::min(a, b);
  } else if constexpr (std::is_integral_v<T>) {
    return lane_bits<T>(lane_bits<std::make_unsigned_t<T>>(a) + lane_bits<std::make_unsigned_t<T>>(b));
  } else {
    return a + b;
  }
}

template <class Op, class T, int Lanes>
MESHAX_HOST_DEVICE T fold_lanes(const pack<T, Lanes>& partial) {
  if constexpr (Lanes == 2) {
    return Op{}(partial[0], partial[1]);
  } else {
    using half_pack = pack<T, Lanes / 2>;
    T values[Lanes];
    partial.store(values);
    return fold_lanes<Op>(fold_packs<Op>(half_pack::load(values), half_pack::load(values + Lanes / 2)));
  }
}

/// The partial results that a CPU keeps along a row.
template <class T>
inline constexpr int row_lanes = lane_value<T> ? 32 : 1;

inline namespace MESHAX_SIMD_NAMESPACE {

/// On a CPU: the fold along the innermost level, with a partial result in each of several lanes.
template <class T, class Op, class Order, class Evaluator>
struct row_operand {
  static constexpr int rank = 0;

  Evaluator values;
  index_t start;
  index_t stop;
  T identity;

  MESHAX_PICKS_SIDE
  template <class Index>
  MESHAX_HOST_DEVICE auto at(Index index) const {
    index_t& last = index.at[axis_count<Order> - 1];
    T total = identity;
    index_t i = start;
#ifndef __CUDA_ARCH__  // nvcc's pass for the GPU has no vector types
    if constexpr (constexpr int lanes = row_lanes<T>; lanes > 1) {
      pack<T, lanes> partial(identity);
      for (; i + lanes <= stop; i += lanes) {
        T next[lanes];
        for (int l = 0; l < lanes; ++l) {
          last = i + l;
          next[l] = static_cast<T>(values.template at<true, Order>(index));
        }
        partial = fold_packs<Op>(partial, pack<T, lanes>::load(next));
      }
      if (i != start) total = fold_lanes<Op>(partial);
    }
#endif
    for (last = i; last < stop; ++last) total = Op{}(total, static_cast<T>(values.template at<true, Order>(index)));
    return total;
  }
};

}  // namespace MESHAX_SIMD_NAMESPACE

/// Bit `level` is set for each level that `Kept` lacks.
template <class Order, class Kept>
inline constexpr unsigned folded_levels = 0;
template <class... A, class Kept>
inline constexpr unsigned folded_levels<axes<A...>, Kept> =
    (0U | ... | (has_axis<A, Kept> ? 0U : 1U << place_of<A, axes<A...>>));

template <class T, int Depth>
using strided_output =
    array_operand<T, cuda::std::layout_right::mapping<cuda::std::extents<index_t>>, Depth, stepping::strided>;

template <class T, class Axes, class... A>
strided_output<T, sizeof...(A)> output_from(const leaf<T, Axes>& values, const nest_index<sizeof...(A)>& start,
                                            axes<A...> /*order*/) {
  return {values.template address<axes<A...>>(start), {values.template stride<A>()...}, {}};
}

/// On a GPU: folds one of `parts` interleaved shares of one result. The share's number is the index of the outermost
/// folded level.
template <class T, class Op, class Order, unsigned Folded, class Evaluator>
struct fold_share_step {
  static constexpr int depth = axis_count<Order>;
  static constexpr int outermost = std::countr_zero(Folded);

  Evaluator values;
  nest_box<depth> box;
  index_t length;
  index_t parts;
  T identity;
  nest_box<depth> shares;
  strided_output<T, depth> totals;

  MESHAX_HOST_DEVICE index_t count() const { return shares.count(); }

  template <class Group = solo_group>
  MESHAX_DEVICE void operator()(index_t item, const Group& members = {}) const {
    const nest_index<depth> share = shares.locate(item);
    T& out = totals.at(share);
    nest_index<depth> index;
    for (int level = 0; level < depth; ++level) index.at[level] = box.start.at[level] + share.at[level];
    T total = identity;
    const index_t stride = parts * members.size();
    const auto add = [&](T& to, index_t rest) {
      for (int level = depth - 1; level > outermost; --level) {
        if ((Folded >> level & 1) == 0) continue;
        index.at[level] = box.start.at[level] + rest % box.size(level);
        rest /= box.size(level);
      }
      index.at[outermost] = box.start.at[outermost] + rest;
      to = call_on_device(Op{}, to, convert_on_device<T>(values.template at<false, Order>(index)));
    };
    index_t i = share.at[outermost] * members.size() + members.rank();
    if constexpr (sums_in_blocks<Op, T>) {
      for (T block = identity; i < length; carry(block, total)) {
        for (const index_t stop = lesser(length, i + block_terms * stride); i < stop; i += stride) add(block, i);
      }
    } else {
      for (; i < length; i += stride) add(total, i);
    }
    total = reduce_over(members, total, Op{});
    if (members.rank() == 0) out = parts == 1 ? call_on_device(Op{}, out, total) : total;
  }
};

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
    const fold_share_step<T, Op, Order, folded, E> step{source, over, length, parts, identity, shares, out};
    const auto gpu = pass.executor();
    if constexpr (by_warp) {
      launch_groups<warp_threads>(gpu, most_map_blocks, step);
    } else {
      launch_items(gpu, most_map_blocks, step);
    }
  };

  box_for<Order> results{};
  for (int level = 0; level < depth; ++level)
    results.stop.at[level] = (folded >> level & 1) != 0 ? 1 : part.size(level);
  constexpr index_t threads = by_warp ? warp_threads : 1;
  constexpr index_t enough_threads = 1 << 18;
  constexpr index_t least_a_thread = 16;
  const index_t length = part.count() / results.count();
  const index_t parts =
      std::min({enough_threads / (results.count() * threads), length / (threads * least_a_thread), threads * 256});
  const auto out = output_from(totals, part.start, Order{});
  if (parts <= 1) return launch(values, part, length, 1, out, results);

  box_for<Order> shares = results;
  shares.stop.at[std::countr_zero(folded)] = parts;
  const auto partial = stored_node<T, Order>::allocate(pass.scope, shares);
  launch(values, part, length, parts, output_from(partial.values, shares.start, Order{}), shares);
  launch(partial.values, shares, parts, 1, out, results);
}

template <class Op, class Order, class Pass, class Evaluator, class T, class Kept>
auto fold_chunk(Pass& pass, const Evaluator& values, const leaf<T, Kept>& totals, box_for<Order> part, T identity) {
  constexpr int last = axis_count<Order> - 1;
  if constexpr (!Pass::on_host) {
    fold_on_gpu<Op, Order>(pass, values, totals, part, identity);
  } else {
    const auto out = make_bundle(written_operand<Order, leaf<T, Kept>>{totals});
    if constexpr (folded_levels<Order, Kept> >> last != 0) {
      const row_operand<T, Op, Order, Evaluator> rows{values, part.start.at[last], part.stop.at[last], identity};
      part.stop.at[last] = part.start.at[last] + 1;
      run_nest(pass.executor(), fold_into<Op>{}, make_bundle(rows), out, part);
    } else {
      run_nest(pass.executor(), fold_into<Op>{}, make_bundle(evaluated_operand<true, Order, Evaluator>{values}), out,
               part);
    }
  }
}

}  // namespace meshax::detail
