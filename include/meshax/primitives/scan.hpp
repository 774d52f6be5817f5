#pragma once

// Exclusive sums on a GPU, which turn counts into starts.

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/group.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

/// Scans `values` in place, and returns their total. `visit(i, value)` sees each as it was. The whole warp makes the
/// call, and lane i touches only the values i, i + 32 and so on.
template <class Platform, class Visit>
MESHAX_DEVICE id_index scan_in_warp(id_index* values, index_t count, const Visit& visit) {
  using warp = typename Platform::kernels::warp;
  id_index before = 0;
  for (index_t first = 0; first < count; first += warp::size()) {
    const index_t i = first + warp::rank();
    const id_index own = i < count ? values[i] : 0;
    const id_index through = Platform::kernels::sum_through_lane(own);
    if (i < count) {
      visit(i, own);
      values[i] = before + through - own;
    }
    before += warp::shuffle(through, warp::size() - 1);
  }
  return before;
}

/// The sum of the values of the threads before this one. The whole block makes the call, once, and it is a barrier.
template <class Platform, class Block>
MESHAX_DEVICE id_index sum_before_thread(const Block& block, id_index own) {
  auto* of_warps = block.template scratch<id_index>();
  const id_index through = Platform::kernels::sum_through_lane(own);
  if (block.rank() % warp_threads == warp_threads - 1) of_warps[block.rank() / warp_threads] = through;
  block.sync();
  id_index before = through - own;
  for (int w = 0; w < block.rank() / warp_threads; ++w) before += of_warps[w];
  return before;
}

/// A warp scans each tile by itself, and leaves the tile's total in `totals`.
template <class Platform>
struct scan_tiles_kernel {
  id_index* values;
  index_t count;
  index_t tile;
  id_index* totals;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto warp = thread.warp();
    for (index_t t = thread.rank() / warp.size(); t * tile < count; t += thread.size() / warp.size()) {
      const id_index total =
          scan_in_warp<Platform>(values + t * tile, lesser(tile, count - t * tile), [](index_t, id_index) {});
      if (warp.rank() == 0) totals[t] = total;
    }
  }
};

}  // namespace meshax::detail
