#pragma once

// The loops of a fused pass over the rows of one tile. A processor fetches only a little beyond what it reads, which
// would leave its memory idle while it works in the cache. So each row of each loop asks for a share of the next tile.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <meshax/xmap/local_reduce.hpp>

namespace meshax::detail {

class tile_prefetch {
 public:
  /// An array that the tiles go through in order.
  void add(const void* first, std::size_t element_bytes) {
    const auto* start = static_cast<const char*>(first);
    if (count_ < most_arrays && std::ranges::find(arrays_, start, &array::first) == std::end(arrays_))
      arrays_[count_++] = {start, static_cast<index_t>(element_bytes)};
  }

  /// `loops` go over each row of `length` elements. Short rows are left to the processor.
  void pace(index_t length, int loops) {
    constexpr index_t least_length = 64;
    if (length < least_length || loops == 0) count_ = 0;
    share_ = ceil_div(length, greater(1, loops));
  }

  void begin_at(index_t element) { next_ = element; }

  /// Always inlined, since GCC may drop a call to a function that only prefetches.
  [[gnu::always_inline]] void fetch_share() {
    constexpr std::uintptr_t line = cache_line_bytes;
    for (int a = 0; a < count_; ++a) {
      // The last tile's share lies past the array, where there may be no pointer.
      const std::uintptr_t start = address_of(arrays_[a].first) + next_ * arrays_[a].element_bytes;
      const std::uintptr_t stop = start + share_ * arrays_[a].element_bytes;
      for (std::uintptr_t at = (start + line - 1) & ~(line - 1); at < stop; at += line)
        __builtin_prefetch(reinterpret_cast<const void*>(at));  // NOLINT(performance-no-int-to-ptr)
    }
    next_ += share_;
  }

 private:
  struct array {
    const char* first = nullptr;
    index_t element_bytes = 0;
  };
  static constexpr int most_arrays = 4;

  array arrays_[most_arrays];
  int count_ = 0;
  index_t share_ = 0;
  index_t next_ = 0;
};

/// `visit(array)` for each leaf of an evaluator, on the host.
template <class Order, class Evaluator, class Visit>
void each_leaf(const Evaluator& /*values*/, const Visit& /*visit*/) {}
template <class Order, class T, class Axes, bool Dense, class Visit>
void each_leaf(const leaf<T, Axes, Dense>& values, const Visit& visit) {
  visit(leaf_array<Order, T, Axes, Dense>{values});
}
template <class Order, class T, class F, class... Slots, class Visit>
void each_leaf(const fused<T, F, bundle<Slots...>>& values, const Visit& visit) {
  (each_leaf<Order>(item_in<Slots>(values.operands), visit), ...);
}

inline namespace MESHAX_SIMD_NAMESPACE {

// The arguments are copies, so that the compiler knows that stores leave them alone.

template <class Order, class Evaluator, class Leaf, int Depth>
[[gnu::flatten, gnu::noinline]] void write_tile(const Evaluator values, const Leaf to, const nest_box<Depth>& tile,
                                                tile_prefetch& ahead) {
  nest_index<Depth> row = tile.start;
  do {
    ahead.fetch_share();
    write_packs<Order>(values, to, row, tile.stop.at[Depth - 1]);
  } while (next_row(row, tile));
}

/// Folds along the innermost level, with the same bits as fold_chunk.
template <class Op, class Order, class Evaluator, class T, class Kept, int Depth>
[[gnu::flatten, gnu::noinline]] auto fold_tile(const Evaluator& values, const leaf<T, Kept> totals,
                                               const nest_box<Depth>& tile, tile_prefetch& ahead) {
  const host_call_scope scope;
  const row_operand<T, Op, Order, Evaluator> rows{values, tile.start.at[Depth - 1], tile.stop.at[Depth - 1],
                                                  Op::template identity<T>()};
  nest_index<Depth> row = tile.start;
  do {
    ahead.fetch_share();
    *totals.template address<Order>(row) = rows.at(row);
  } while (next_row(row, tile));
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail
