#pragma once

// A loop over rows of different widths, where rows of one width lie together. A GPU's warp takes 32 rows, and works
// through them in rounds, with teams that are as large as the widest of those needs.

#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/group_reduce.hpp>
#include <meshax/primitives/unroll.hpp>

namespace meshax::detail {

template <class Step>
struct mixed_rows_kernel {
  static constexpr int warp_bits = 5;

  index_t count;
  const id_index* counted;
  int least_lane_bits;
  int most_lane_bits;
  Step step;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t rows = counted == nullptr ? count : *counted;
    const index_t runs = ceil_div(rows, warp_threads);
    // Where the rows are too few to fill the grid, several warps share the rounds of a run.
    int share_bits = 0;
    while (share_bits < most_lane_bits && rows << share_bits < thread.size()) ++share_bits;
    MESHAX_DETAIL_ROLLED
    for (index_t w = thread.rank() >> warp_bits; w < runs << share_bits; w += thread.size() >> warp_bits) {
      const index_t share = w / runs;
      const index_t first = (w - share * runs) * warp_threads;
      take_share(thread, first, first + thread.warp().rank() < rows, static_cast<int>(share), 1 << share_bits);
    }
  }

  template <class Thread>
  MESHAX_DEVICE void take_share(Thread thread, index_t first, bool exists, int share, int shares) const {
    const auto warp = thread.warp();
    int lane_bits = least_lane_bits;
    const auto is_in_share = [&] { return (warp.rank() >> (warp_bits - lane_bits) & (shares - 1)) == share; };
    const bool varies = least_lane_bits < most_lane_bits;
    const id_index parts = exists && (varies || is_in_share()) ? step.parts(first + warp.rank()) : 0;
    if (varies) {
      const id_index widest = reduce_over(warp, parts, max_op{});
      while (lane_bits < most_lane_bits && id_index{1} << lane_bits < widest) ++lane_bits;
    }
    const int team_bits = warp_bits - lane_bits;
    const auto in_rounds = [&](const auto& visit) {
      MESHAX_DETAIL_ROLLED
      for (int round = share; round < 1 << lane_bits; round += shares) {
        const int k = (round << team_bits) + (warp.rank() >> lane_bits);
        visit(k, warp.shuffle(parts, k) != 0);
      }
    };
    const auto team = thread.lanes(1 << lane_bits);
    if constexpr (requires { step.fetch(first); }) {
      decltype(step.fetch(first)) own{};
      if (parts != 0 && is_in_share()) own = step.fetch(first + warp.rank());
      in_rounds([&](int k, bool is_due) {
        const auto fetched = warp.shuffle(own, k);
        if (is_due) step(fetched, team);
      });
    } else {
      in_rounds([&](int k, bool is_due) {
        if (is_due) step(first + k, team);
      });
    }
  }
};

/// Bounds on the parts of the rows that have any.
struct part_bounds {
  index_t least;
  index_t most;
};

/// `step(i, team)` for each row. On a GPU, the team has at least `step.parts(i)` lanes or else a whole warp, and a row
/// of no parts is left out. A step with `fetch(i)` gets its result in place of i: one lane makes that call, beside
/// those of the other rows. `counted` is as in for_each_row.
template <class Platform, class Step>
auto for_each_mixed_row([[maybe_unused]] device_backend& backend, index_t count, [[maybe_unused]] part_bounds parts,
                        const Step& step, const id_index* counted = nullptr,
                        [[maybe_unused]] int block_threads = usual_block_threads) {
  if constexpr (Platform::on_host) {
    loop_on_host(counted == nullptr ? count : *counted, step, solo_team{});
  } else if (count > 0) {
    auto& gpu = Platform::kernels::of(backend);
    const int lane_bits = lane_bits_for(parts.most);
    gpu.launch(grid_of(round_up(count, warp_threads) << lane_bits,
                       gpu.most_blocks() * usual_block_threads / block_threads, block_threads),
               mixed_rows_kernel<Step>{count, counted, lane_bits_for(parts.least), lane_bits, step});
  }
}

}  // namespace meshax::detail
