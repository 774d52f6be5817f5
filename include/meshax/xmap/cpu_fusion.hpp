#pragma once

// A fused pass on a CPU: all its steps run on one tile of whole rows, which stays in the cache, and then on the next.
// Each step is the loop that would run alone, so a sum adds its terms in the same order.

#include <algorithm>
#include <functional>
#include <tuple>
#include <vector>

#include <meshax/xmap/deferred_node.hpp>
#include <meshax/xmap/fold_locally.hpp>
#include <meshax/xmap/tile_loops.hpp>

namespace meshax::detail {

/// A few arrays of a tile fit the first-level cache, and of the largest tile the second.
inline constexpr index_t usual_tile_elements = 1024;
inline constexpr index_t most_fetched_elements = 8192;
inline constexpr index_t most_tile_elements = index_t{1} << 17;

/// The sizes of a tile, which has all of the folded levels.
template <int Depth>
nest_box<Depth> tile_of(unsigned folded, const nest_box<Depth>& part) {
  constexpr index_t least_run = 256;  // of neighbours in memory
  const nest_box<Depth> rows = results_of(folded, part);
  index_t elements = part.count() / rows.count();
  nest_box<Depth> tile{};
  for (int level = Depth - 1; level >= 0; --level) {
    const index_t wanted = greater(usual_tile_elements / elements, level == Depth - 1 ? least_run : 1);
    const index_t taken = lesser(wanted, rows.size(level));
    tile.stop.at[level] = (folded >> level & 1) != 0 ? part.size(level) : taken;
    elements *= taken;
  }
  return tile;
}

template <class F>
inline constexpr bool is_costly = true;
template <built_in_function F>
inline constexpr bool is_costly<F> = F::effort == function_cost::high;
template <class T>
inline constexpr bool is_costly<cast_function<T>> = false;

/// `Root` is the whole expression, and `Leaf` where it goes.
template <class Target, class Order, unsigned Folded, class Root, class Leaf>
class tile_pass : public chunk_pass<Target> {
 public:
  using box_type = box_for<Order>;

  /// A costly subexpression that several steps may need is computed once a tile.
  template <class Node>
  static constexpr bool keeps =
      is_costly<decltype(Node::function)> && same_axes<typename Node::axes_type, Order> && (uses_in<Node, Root> > 1);

  tile_pass(const xmap_scope& in, const Leaf& to, const box_type& tile)
      : chunk_pass<Target>{in, {}}, to_(to), tile_(tile) {}
  tile_pass(const tile_pass&) = delete;
  tile_pass& operator=(const tile_pass&) = delete;

  template <class T, class F, class... Nodes>
  auto keep(const fused_node<T, F, Nodes...>& node, const box_type& part) {
    const auto found = std::ranges::find(kept_, node.id, &kept_tile::id);
    if (found != kept_.end()) return leaf_of<T>(*found);
    const auto values = node.template lower_each<Order>(*this, part, std::index_sequence_for<Nodes...>{});
    const auto tile = leaf_of<T>(kept_.emplace_back(room_for<T>(node.id)));
    add_write(values, [tile] { return tile.current(); }, part);
    return tile;
  }

  template <class Work>
  auto add_stages(const stage_list<Work>& stages, const box_type& part) {
    using list = typename Work::axes_type;
    for (const auto& stage : stages) {
      const auto totals = stage->stored().values;
      const auto& node = stage->pending().node;
      if constexpr (is_fold_work<Work>) {
        add_fold<typename Work::operator_type>(node.template lower<Order>(*this, part), totals, part);
      } else {
        using levels = typename Target::template order<list>;
        const auto values = node.template lower<levels>(*this, project<levels, Order>(part));
        steps_.emplace_back([this, values, totals](const box_type& at) {
          write_chunk<levels>(*this, values, totals, project<levels, Order>(at));
        });
      }
    }
  }

  auto run([[maybe_unused]] const Root& root, const box_type& part) {
    if constexpr (!std::is_same_v<Leaf, no_output>) {
      add_write(root.template lower<Order>(*this, part), [this] { return to_; }, part);
      note_stream(written_operand<Order, Leaf>{to_}, part);
    }
    ahead_.pace(tile_.size(inner), row_loops_);
    const dims strides = dense_strides(sizes_of(tile_), 1);
    index_t done = 0;
    for (chunk_walk tiles(part, tile_.stop); tiles.next();) {
      const box_type at = tiles.box();
      shift_ = 0;
      for (int level = 0; level < depth_of<Order>; ++level) shift_ += at.start.at[level] * strides[level];
      done += at.count();
      ahead_.begin_at(done);
      for (const auto& step : steps_) step(at);
    }
  }

 private:
  static constexpr int inner = depth_of<Order> - 1;

  struct kept_tile {
    index_t id;
    block_state memory;  // none for the one that lies in the output
  };

  /// The first that can takes the output's own memory. Its lines then arrive while there is much to compute.
  template <class T>
  kept_tile room_for(index_t id) {
    if (std::is_same_v<Leaf, leaf<T, Order>> && !std::exchange(output_taken_, true)) return {id, {}};
    return {id, stored_node<T, Order>::allocate(this->scope, tile_).memory};
  }

  template <class T>
  tile_leaf<T, Order> leaf_of(const kept_tile& tile) const {
    if constexpr (std::is_same_v<Leaf, leaf<T, Order>>) {
      if (tile.memory.data == nullptr) return {to_, &no_shift_};
    }
    return {stored_node<T, Order>(tile.memory, {}).values, &shift_};
  }

  /// Small tiles that follow each other in an array are fetched ahead.
  template <class Array>
  void note_stream([[maybe_unused]] const Array& array, [[maybe_unused]] const box_type& part) {
    if constexpr (folds_inner_levels<Folded, inner + 1> && Array::step_kind == stepping::unit) {
      const auto* first = array.address(part.start);
      if (tile_.count() <= most_fetched_elements &&
          array.address(part.locate(part.count() - 1)) - first == part.count() - 1)
        ahead_.add(first, sizeof(*first));
    }
  }

  template <class Evaluator>
  void note_streams(const Evaluator& values, const box_type& part) {
    auto note = [&](const auto& array) { note_stream(array, part); };
    each_leaf<Order>(values, note);
  }

  template <class Evaluator, class Where>
  auto add_write(const Evaluator& values, const Where& target, const box_type& part) {
    using to_type = std::invoke_result_t<const Where&>;  // nvcc 12.4 miswrites members of an alias of a decltype.
    using T = typename to_type::value_type;
    note_streams(values, part);
    if constexpr (std::is_floating_point_v<T> && gives_packs<T, Order, Evaluator> &&
                  to_type::template is_dense_along<Order>) {
      ++row_loops_;
      steps_.emplace_back(
          [this, values, target](const box_type& at) { write_tile<Order>(values, target(), at, ahead_); });
    } else {
      steps_.emplace_back(
          [this, values, target](const box_type& at) { write_chunk<Order>(*this, values, target(), at); });
    }
  }

  template <class Op, class Evaluator, class T, class Kept>
  auto add_fold(const Evaluator& values, const leaf<T, Kept>& totals, const box_type& part) {
    note_streams(values, part);
    if constexpr (Folded == 1U << inner) {
      if (!sums_in_blocks<Op, T> || !needs_blocks<true, T>(Folded, part, part)) {
        ++row_loops_;
        steps_.emplace_back(
            [this, values, totals](const box_type& at) { fold_tile<Op, Order>(values, totals, at, ahead_); });
        return;
      }
    }
    const running_fold<Target, Op, Order, T, Kept> sums(this->scope, totals, part);
    steps_.emplace_back([this, values, sums](const box_type& at) { sums.add(*this, values, at); });
  }

  Leaf to_;
  box_type tile_;
  index_t shift_ = 0;
  index_t no_shift_ = 0;
  bool output_taken_ = false;
  tile_prefetch ahead_;
  int row_loops_ = 0;  // the steps that take part in that
  std::vector<kept_tile> kept_;
  std::vector<std::function<void(const box_type&)>> steps_;
};

template <class Target, class Order, unsigned Folded, class Root, class... Works>
struct cpu_fusion {
  template <class Leaf>
  static constexpr bool is_possible() {
    return true;
  }

  static bool pays(const std::tuple<stage_list<Works>...>& /*stages*/, const box_for<Order>& chunk) {
    return tile_of(Folded, chunk).count() <= most_tile_elements;
  }

  template <class Leaf>
  static auto run(const xmap_scope& scope, const std::tuple<stage_list<Works>...>& stages, const Root& root,
                  const Leaf& to, const box_for<Order>& chunk) {
    tile_pass<Target, Order, Folded, Root, Leaf> pass(scope, to, tile_of(Folded, chunk));
    (pass.add_stages(std::get<stage_list<Works>>(stages), chunk), ...);
    pass.run(root, chunk);
  }
};

}  // namespace meshax::detail
