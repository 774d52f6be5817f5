#pragma once

// Folds one chunk of an expression into an array that lacks some of its axes.

#include <type_traits>

#include <meshax/collective/reduction.hpp>
#include <meshax/simd/math.hpp>
#include <meshax/xmap/expression_nodes.hpp>
#include <meshax/xmap/gpu_fold.hpp>
#include <meshax/xmap/packed_evaluators.hpp>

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
        if constexpr (gives_packs<T, Order, Evaluator>) {
          last = i;
          partial = fold_packs<Op>(partial, pack<T, lanes>(pack_at<lanes, Order>(values, index)));
        } else {
          T next[lanes];
          for (int l = 0; l < lanes; ++l) {
            last = i + l;
            next[l] = static_cast<T>(values.template at<true, Order>(index));
          }
          partial = fold_packs<Op>(partial, pack<T, lanes>::load(next));
        }
      }
      if (i != start) total = fold_lanes<Op>(partial);
    }
#endif
    for (last = i; last < stop; ++last) total = Op{}(total, static_cast<T>(values.template at<true, Order>(index)));
    return total;
  }
};

}  // namespace MESHAX_SIMD_NAMESPACE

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
