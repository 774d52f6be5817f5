#pragma once

// A fused pass on a GPU: one kernel, in which a team of threads takes a row through all the steps. Only the first step
// reads the row from the GPU's memory, and the others find it in the cache.

#include <bit>
#include <cstring>
#include <tuple>
#include <vector>

#include <meshax/map/run_kernel.hpp>
#include <meshax/xmap/deferred_node.hpp>
#include <meshax/xmap/gpu_fold.hpp>

namespace meshax::detail {

/// A warp, or for long rows the whole block.
template <class Thread>
struct row_team {
  bool whole_block;

  MESHAX_DEVICE int rank() const { return whole_block ? Thread::block().rank() : Thread::warp().rank(); }
  MESHAX_DEVICE int size() const { return whole_block ? usual_block_threads : warp_threads; }
  MESHAX_DEVICE void sync() const { whole_block ? Thread::block().sync() : Thread::warp().sync(); }
  MESHAX_DEVICE static auto warp() { return Thread::warp(); }
};

template <class Thread, class T, class Op>
MESHAX_DEVICE T reduce_over(const row_team<Thread>& members, T value, Op op) {
  value = reduce_over(Thread::warp(), value, op);
  if (members.whole_block) value = reduce_warps(Thread::block(), value, op);
  return value;
}

/// The first index of a row. `rows` counts them from zero.
template <int Depth>
MESHAX_DEVICE nest_index<Depth> start_of_row(const nest_box<Depth>& part, const nest_box<Depth>& rows, index_t row) {
  nest_index<Depth> index = rows.locate(row);
  for (int level = 0; level < Depth; ++level) index.at[level] += part.start.at[level];
  return index;
}

/// Stores an expression that has one value a row.
template <class Order, class Evaluator, class Leaf>
struct row_value_step {
  evaluated_operand<false, Order, Evaluator> values;
  Leaf to;
  box_for<Order> part;
  box_for<Order> rows;

  template <class Group>
  MESHAX_DEVICE void operator()(index_t row, const Group& members) const {
    if (members.rank() != 0) return;
    const auto index = start_of_row(part, rows, row);
    store_on_device(*to.template address<Order>(index), values.at(index));
  }
};

/// Stores all of a row. If that is the innermost levels, it moves words as a map's kernel does.
template <class Order, unsigned Folded, class Evaluator, class Leaf>
struct write_row_step {
  static constexpr int depth = axis_count<Order>;
  static constexpr int outermost = std::countr_zero(Folded);
  static constexpr bool in_runs = folds_inner_levels<Folded, depth>;
  using ins = bundle_of<evaluated_operand<false, Order, Evaluator>>;
  using outs = bundle_of<written_operand<Order, Leaf>>;
  using map_type = run_kernel<cast_function<typename Leaf::value_type>, ins, outs, depth>;

  map_type map;
  nest_box<depth> part;
  nest_box<depth> rows;
  index_t count;  ///< of a row's runs, or else of its elements

  static write_row_step make(const Evaluator& values, const Leaf& to, const nest_box<depth>& part) {
    const ins inputs{{{values}}};
    const outs outputs{{{to}}};
    array_walk arrays[map_type::mix.arrays];
    walk_list<depth> list{arrays, part.start};
    each_array(inputs, list);
    each_array(outputs, list);
    dims sizes = sizes_of(part);
    const run_plan plan = plan_runs(arrays, sizes, map_type::length, true, 1);
    const nest_box<depth> rows = results_of(Folded, part);
    return {{{}, inputs, outputs, {plan, part.start, sizes}},
            part,
            rows,
            (in_runs ? plan.runs : part.count()) / rows.count()};
  }

  template <class Group>
  MESHAX_DEVICE void operator()(index_t row, const Group& members) const {
    if constexpr (in_runs) {
      MESHAX_DETAIL_ROLLED
      for (index_t first = 0; first < count; first += members.size()) {
        const index_t number = first + members.rank();
        map.map_run(members.warp(), number < count ? row * count + number : map.runs.plan.runs);
      }
    } else {
      const nest_index<depth> start = start_of_row(part, rows, row);
      for (index_t i = members.rank(); i < count; i += members.size()) {
        nest_index<depth> index = start;
        index_t rest = i;
        for (int level = depth - 1; level > outermost; --level) {
          if ((Folded >> level & 1) == 0) continue;
          index.at[level] += rest % part.size(level);
          rest /= part.size(level);
        }
        index.at[outermost] += rest;
        run_element<false>(map.f, map.ins, map.outs, index);
      }
    }
  }
};

/// Up to `Most` steps of one type. They may have no default constructor, and a launch copies them as bytes anyway.
template <class Step, int Most>
struct step_list {
  int count;
  alignas(Step) unsigned char bytes[Most * sizeof(Step)];

  explicit step_list(const std::vector<Step>& steps) : count(static_cast<int>(steps.size())), bytes{} {
    if (count != 0) std::memcpy(bytes, static_cast<const void*>(steps.data()), steps.size() * sizeof(Step));
  }

  template <class Group>
  MESHAX_DEVICE void run(index_t row, const Group& members) const {
    MESHAX_DETAIL_ROLLED
    for (int n = 0; n < Most && n < count; ++n) {
      reinterpret_cast<const Step*>(bytes)[n](row, members);
      members.sync();
    }
  }
};

template <bool ByTeam, class Lists>
struct fused_rows_kernel;

/// Unless the innermost level is folded, neighbouring threads take neighbouring rows.
template <bool ByTeam, class... Lists>
struct fused_rows_kernel<ByTeam, bundle<Lists...>> {
  bundle<Lists...> lists;
  index_t rows;
  int threads;  ///< a row

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    for (index_t row = thread.rank() / threads; row < rows; row += thread.size() / threads) {
      if constexpr (ByTeam) {
        (item_in<Lists>(lists).run(row, row_team<Thread>{threads > warp_threads}), ...);
      } else {
        (item_in<Lists>(lists).run(row, solo_group{}), ...);
      }
    }
  }
};

template <class Target, class Order, unsigned Folded, class Root, class... Works>
struct gpu_fusion {
  using box_type = box_for<Order>;
  static constexpr bool by_team = Folded >> (axis_count<Order> - 1) != 0;

  template <class Node>
  using evaluator_of = decltype(std::declval<const Node&>().template lower<Order>(std::declval<chunk_pass<Target>&>(),
                                                                                  std::declval<const box_type&>()));

  template <class Work>
  static auto step_for(chunk_pass<Target>& pass, const deferred_state<Work>& stage, const box_type& part) {
    using T = typename Work::value_type;
    using evaluator = evaluator_of<typename Work::node_type>;
    const evaluator values = stage.pending().node.template lower<Order>(pass, part);
    const auto to = stage.stored().values;
    const box_type rows = results_of(Folded, part);
    if constexpr (is_fold_work<Work>) {
      using op = typename Work::operator_type;
      using step = fold_share_step<T, op, Order, Folded, evaluator>;
      const term_runs runs = step::cut({values}, part, part.count() / rows.count());
      return step{{values}, part, runs, 1, op::template identity<T>(), rows, output_from(to, part.start, Order{}),
                  false};
    } else {
      return row_value_step<Order, evaluator, leaf<T, typename Work::axes_type>>{{values}, to, part, rows};
    }
  }

  template <class Work>
  using step_of = decltype(step_for(std::declval<chunk_pass<Target>&>(), std::declval<const deferred_state<Work>&>(),
                                    std::declval<const box_type&>()));

  template <class Work>
  using list_of = step_list<step_of<Work>, uses_in<deferred_node<Work>, Root>>;

  // Without an output, the root is the node that this pass computes, and has no evaluator yet.
  template <class Node, class Leaf>
  using writer = write_row_step<Order, Folded, evaluator_of<Node>, Leaf>;

  /// A kernel has 4 KiB of parameters.
  template <class Leaf>
  static constexpr bool is_possible() {
    constexpr std::size_t room = 4000;
    constexpr std::size_t stages = (0 + ... + sizeof(list_of<Works>));
    if constexpr (std::is_same_v<Leaf, no_output>) {
      return stages <= room;
    } else {
      return stages + sizeof(writer<Root, Leaf>) <= room;
    }
  }

  /// Zero if there are so few rows that separate kernels, which share each among many blocks, are faster.
  static int threads_a_row(const box_type& chunk) {
    constexpr int least = by_team ? warp_threads : 1;
    constexpr int slack = 4;
    const index_t rows = results_of(Folded, chunk).count();
    const index_t wanted = least * groups_a_result(rows, chunk.count() / rows, least);
    if (wanted <= index_t{slack} * least) return least;
    return by_team && wanted <= index_t{slack} * usual_block_threads ? usual_block_threads : 0;
  }

  static bool pays(const std::tuple<stage_list<Works>...>& stages, const box_type& chunk) {
    return threads_a_row(chunk) != 0 && ((std::ssize(std::get<stage_list<Works>>(stages)) <= most_alike) && ...);
  }

  template <class Work>
  static auto steps_for(chunk_pass<Target>& pass, const stage_list<Work>& stages, const box_type& chunk) {
    std::vector<step_of<Work>> steps;
    steps.reserve(stages.size());
    for (const auto& stage : stages) steps.push_back(step_for(pass, *stage, chunk));
    return steps;
  }

  template <class Leaf>
  static auto run(const xmap_scope& scope, const std::tuple<stage_list<Works>...>& stages,
                  [[maybe_unused]] const Root& root, [[maybe_unused]] const Leaf& to, const box_type& chunk) {
    chunk_pass<Target> pass{scope, {}};
    const auto launch = [&](const auto&... last) {
      const auto lists =
          make_bundle(list_of<Works>(steps_for(pass, std::get<stage_list<Works>>(stages), chunk))..., last...);
      const index_t rows = results_of(Folded, chunk).count();
      // The last chunk may have fewer rows than the one that decided.
      const int wanted = threads_a_row(chunk);
      const int threads = wanted != 0 ? wanted : by_team ? usual_block_threads : 1;
      pass.executor().launch(grid_of(rows * threads, most_map_blocks),
                             fused_rows_kernel<by_team, std::remove_const_t<decltype(lists)>>{lists, rows, threads});
    };
    if constexpr (std::is_same_v<Leaf, no_output>) {
      launch();
    } else {
      using step = writer<Root, Leaf>;
      launch(step_list<step, 1>({step::make(root.template lower<Order>(pass, chunk), to, chunk)}));
    }
  }
};

}  // namespace meshax::detail
