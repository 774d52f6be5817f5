#pragma once

// The GPU's side of a loop over items, rows or groups: the kernel that strides by the size of its grid, that grid, and
// the launch. `gpu` is anything with `launch(shape, body)`: a device's backend, or a map's executor.

#include <bit>
#include <cstdint>

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/group.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

inline constexpr int usual_block_threads = 256;

/// A grid with at least `threads` threads, unless that takes more than `most_blocks`.
constexpr launch_shape grid_of(index_t threads, index_t most_blocks, int block_threads = usual_block_threads) {
  return {static_cast<int>(greater(1, lesser(ceil_div(threads, block_threads), most_blocks))), block_threads};
}

template <class Step>
struct for_each_item_kernel {
  Step step;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t count = step.count();
    for (index_t i = thread.rank(); i < count; i += thread.size()) step(i);
  }
};

/// `step(i)` for each i below `step.count()`, with neighbouring threads on neighbouring items.
template <class Gpu, class Step>
void launch_items(Gpu& gpu, index_t most_blocks, const Step& step) {
  const index_t count = step.count();
  if (count <= 0) return;
  gpu.launch(grid_of(count, most_blocks), for_each_item_kernel<Step>{step});
}

/// A step for rows whose lanes talk to each other.
template <class Step>
concept team_step = requires { Step::takes_team; };

template <class Step>
struct for_each_row_kernel {
  index_t count;
  const id_index* counted;
  int lane_bits;
  Step step;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t lanes = index_t{1} << lane_bits;
    const index_t rows = counted == nullptr ? count : *counted;
    for (index_t i = thread.rank() >> lane_bits; i < rows; i += thread.size() >> lane_bits) {
      if constexpr (team_step<Step>) {
        step(i, thread.lanes(static_cast<int>(lanes)));
      } else {
        step(i, thread.rank() & (lanes - 1), lanes);
      }
    }
  }
};

/// Up to a warp shares a row of `parts` parts.
inline int lane_bits_for(index_t parts) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(lesser(parts, warp_threads) - 1)));
}

/// `step(i, lane, lanes)`, as for_each_row describes it.
template <class Gpu, class Step>
void launch_rows(Gpu& gpu, index_t most_blocks, index_t count, index_t parts, const Step& step,
                 const id_index* counted) {
  if (count <= 0) return;
  const int lane_bits = lane_bits_for(parts);
  gpu.launch(grid_of(count << lane_bits, most_blocks), for_each_row_kernel<Step>{count, counted, lane_bits, step});
}

template <class Step, int Threads>
struct for_each_group_kernel {
  static constexpr int block_threads = Threads == warp_threads ? usual_block_threads : Threads;

  Step step;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t count = step.count();
    for (index_t i = thread.rank() / Threads; i < count; i += thread.size() / Threads) {
      if constexpr (Threads == warp_threads) {
        step(i, thread.warp());
      } else {
        step(i, thread.block());
        thread.block().sync();  // the next item may reuse the step's shared memory
      }
    }
  }
};

/// `step(i, group)` for each i below `step.count()`. The group is a warp, or else a block of `Threads`.
template <int Threads, class Gpu, class Step>
void launch_groups(Gpu& gpu, index_t most_blocks, const Step& step) {
  const index_t count = step.count();
  if (count <= 0) return;
  using body = for_each_group_kernel<Step, Threads>;
  gpu.launch(grid_of(count * Threads, most_blocks, body::block_threads), body{step});
}

}  // namespace meshax::detail
