#pragma once

// On a CPU, sums the gradients of the ids that share a key.

#include <algorithm>

#include <meshax/lookup/cpu/add_scaled.hpp>
#include <meshax/lookup/cpu/ids_by_key.hpp>
#include <meshax/lookup/id_gradients.hpp>
#include <meshax/primitives/prefetch.hpp>

namespace meshax::detail {

template <class T>
class host_gradient_sums {
  using sum = sum_of<T>;

 public:
  host_gradient_sums(ring_state& ring, const routing_state& routing, const id_gradients<T>& gradients)
      : list_(routing), ids_(routing.ids), block_(ring.grouping.reserve<sum>(gradients.width)), gradients_(gradients) {}

  /// Adds to `sums`, which has a row for each of those keys. Clearing a row here hides behind the wait for its
  /// gradients.
  void operator()(interval keys, sum* sums, bool from_zero = false) const {
    gradients_.limit == unclipped ? add_up<false>(keys, sums, from_zero) : add_up<true>(keys, sums, from_zero);
  }

 private:
  template <bool Clips>
  void add_up(interval keys, sum* sums, bool from_zero) const {
    const id_gradients<T> from = gradients_;
    const id_index* ids = list_.ids;
    const index_t row_bytes = from.width * index_t{sizeof(T)};
    const index_t ahead = row_bytes <= 64 ? 64 : 16;  // keeps about 64 cache lines on their way
    const index_t last = ids_ - 1;
    const auto add_rows = [&](sum* to, index_t first, index_t stop) {
      for (index_t j = first; j < stop; ++j) {
        // One line from further ahead gets the walk of the page tables done before the others wait for it.
        if (row_bytes > 64) __builtin_prefetch(from.row(ids[lesser(j + 3 * ahead, last)]), 0, 1);
        prefetch_bytes(from.row(ids[lesser(j + ahead, last)]), row_bytes);
        if constexpr (!Clips) {
          add_scaled(to, from.row(ids[j]), from.factor(ids[j]), from.width);
        } else {
          add_clipped(to, from.row(ids[j]), from.factor(ids[j]), from.width, from.limit);
        }
      }
    };
    for (index_t k = keys.start; k < keys.stop; ++k, sums += from.width) {
      if (from_zero) std::fill_n(sums, from.width, sum{0});
      add_in_blocks(sums, block_, from.width, list_.starts[k], list_.starts[k + 1], add_rows);
    }
  }

  ids_by_key list_;
  index_t ids_;
  sum* block_;
  id_gradients<T> gradients_;
};

}  // namespace meshax::detail
