#pragma once

#include <algorithm>
#include <utility>

#include <meshax/map/gpu_plan.hpp>
#include <meshax/primitives/grid_stride.hpp>

namespace meshax::detail {
namespace gpu_planning {

inline constexpr index_t multiprocessor_threads = 2048;

/// As CUB's transform keeps on sm_90.
inline constexpr index_t multiprocessor_bytes_in_flight = index_t{48} << 10;

/// A thread takes no more than its share of a full GPU, since the function may be slow.
inline int rounds_for(index_t wanted, index_t threads, int multiprocessors) {
  return static_cast<int>(greater(1, lesser(wanted, threads / (multiprocessors * multiprocessor_threads))));
}

/// Whether the elements are evenly spaced from `level` inwards.
inline bool is_even(const array_walk& array, const dims& sizes, int level) {
  index_t step = array.steps[sizes.rank - 1];
  for (int d = sizes.rank - 1; d >= level; step *= sizes[d--]) {
    if (sizes[d] != 1 && array.steps[d] != step) return false;
  }
  return true;
}

inline void merge_levels(std::span<const array_walk> arrays, dims& sizes) {
  const int inner = sizes.rank - 1;
  for (int level = inner - 1; level >= 0; --level) {
    if (!std::ranges::all_of(arrays, [&](const array_walk& array) { return is_even(array, sizes, level); })) return;
    sizes[inner] *= std::exchange(sizes[level], 1);
  }
}

/// Whether in every row the words of `array` begin at the same elements as those of `output`.
inline bool is_aligned_like(const array_walk& array, const array_walk& output, const dims& sizes, int length) {
  const auto agree = [&](std::uintptr_t mine, std::uintptr_t theirs) {
    return (mine - theirs / output.bytes * array.bytes) % (length * array.bytes) == 0;
  };
  for (int level = 0; level + 1 < sizes.rank; ++level) {
    if (sizes[level] != 1 && !agree(array.steps[level], output.steps[level])) return false;
  }
  return agree(address_of(array.first), address_of(output.first));
}

/// Cuts the rows where `output` is aligned to `period` elements.
inline void align_runs(run_plan& plan, const array_walk& output, const dims& sizes, unsigned period) {
  plan.phase_mask = period - 1;
  plan.phase = static_cast<unsigned>(address_of(output.first) / output.bytes) & plan.phase_mask;
  for (int level = 0; level + 1 < lesser(sizes.rank, max_rank); ++level) {
    if (sizes[level] != 1)
      plan.phase_steps[level] = static_cast<unsigned char>(output.steps[level] / output.bytes & plan.phase_mask);
  }
}

inline index_t greatest_phase(const run_plan& plan) {
  return std::ranges::max(plan.phase_steps) == 0 ? plan.phase : plan.phase_mask;
}

/// A plan with whole runs, if the arrays allow one.
inline run_plan plan_words(std::span<const array_walk> arrays, const dims& sizes, int length) {
  const int inner = sizes.rank - 1;
  const array_walk& output = arrays.back();
  run_plan plan{.length = length, .words = true};
  for (const array_walk& array : arrays) {
    if (!array.moves) continue;
    if (array.steps[inner] != array.bytes) return {};
    if (is_aligned_like(array, output, sizes, length)) continue;
    if (array.written) return {};
    plan.margin = length;
  }
  // One long row gives each warp whole lines.
  align_runs(plan, output, sizes, sizes[inner] == sizes.product() ? warp_threads * length : length);
  const bool all_whole = plan.margin == 0 && greatest_phase(plan) == 0 && sizes[inner] % length == 0;
  return all_whole || sizes[inner] >= least_runs_a_row * length ? plan : run_plan{};
}

/// A block's tiles. Smaller ones leave room for more blocks, some of which load while the others compute.
inline constexpr index_t usual_tile_bytes = index_t{18} << 10;

/// Longer rows would leave a multiprocessor too few threads.
inline constexpr index_t most_bytes_a_row = 1040;

/// Rows come in multiples of this, so that all tiles of an array are aligned alike.
inline constexpr int row_multiple = sizeof(word16);

/// A layout but for its start. An odd number of banks, or of elements if those are wider, from row to row means that
/// no two threads meet in a bank. A group's threads read along a row instead.
inline tile_layout layout_for(const array_walk& array, bool cooperative) {
  const auto bytes = static_cast<unsigned>(array.bytes);
  const auto unit = static_cast<unsigned>(greater(4, array.alignment));
  if (cooperative || bytes % (2 * unit) != 0 || address_of(array.first) % 4 != 0) return {.row_bytes = bytes};
  return {.row_bytes = bytes, .padding = unit, .reciprocal = ~0U / bytes + 1};
}

inline when when_tiled(const array_walk& array, const dims& sizes, const tile_options& options) {
  const bool dense = array.moves && array.bytes != 0 && array.steps[sizes.rank - 1] == array.bytes;
  if (!dense || !is_even(array, sizes, 0) || array.alignment > int{sizeof(word16)} || array.bytes > most_bytes_a_row)
    return when::never;
  // An output that must be loaded first moves twice, which pays only if its accesses would not coalesce.
  const bool coalesces = options.cooperative || array.bytes == array.alignment;
  if (!array.written || options.fresh || !coalesces) return when::always;
  return array.slices ? when::never : when::results_are_returned;
}

inline when when_loaded(const array_walk& array, when used, bool fresh) {
  if (!array.written) return when::always;
  return fresh || used != when::always ? when::never : when::outputs_are_taken;
}

/// The earlier array whose tile can serve this one too, as when the map works in place. Otherwise `k`.
inline std::size_t twin_of(std::span<const array_walk> arrays, std::span<const tile> tiles, std::size_t k) {
  std::size_t twin = 0;
  while (twin < k && (tiles[twin].first != arrays[k].first || arrays[twin].bytes != arrays[k].bytes ||
                      arrays[twin].alignment != arrays[k].alignment))
    ++twin;
  return twin;
}

}  // namespace gpu_planning

run_plan plan_runs(std::span<const array_walk> arrays, dims& sizes, int length, bool indexed, int multiprocessors) {
  using namespace gpu_planning;
  if (!indexed) merge_levels(arrays, sizes);
  const index_t count = sizes.product();
  const index_t row = sizes[sizes.rank - 1];
  // A small batch needs every thread that it can get.
  const bool enough = length != 0 && count / length >= multiprocessors * multiprocessor_threads / 4;
  run_plan plan = enough ? plan_words(arrays, sizes, length) : run_plan{};
  if (!plan.words && length != 0 && row == count) align_runs(plan, arrays.back(), sizes, warp_threads);
  plan.runs_a_row = ceil_div(greatest_phase(plan) + row, plan.length);
  plan.runs = plan.runs_a_row * (count / row);

  index_t loaded = 0;
  bool slices = false;
  for (const array_walk& array : arrays) {
    if (array.moves && !array.written) loaded += array.bytes * plan.length;
    slices = slices || (array.moves && array.slices);
  }
  if (loaded != 0 && !slices) {
    const index_t wanted = ceil_div(multiprocessor_bytes_in_flight, multiprocessor_threads * loaded);
    plan.rounds = rounds_for(lesser(wanted, 8), plan.runs, multiprocessors);
  }
  plan.shape = grid_of(ceil_div(plan.runs, plan.rounds), most_map_blocks);
  return plan;
}

int margin_from_start(std::span<const array_walk> arrays, const dims& sizes, int length) {
  const auto is_aligned = [&](const array_walk& array) {
    return !array.moves || gpu_planning::is_aligned_like(array, {.bytes = 1}, sizes, length);
  };
  return std::ranges::all_of(arrays, is_aligned) ? 0 : length;
}

bool rows_adjoin(std::span<const array_walk> arrays, const dims& sizes) {
  const auto goes_on = [&](const array_walk& array) {
    return !array.moves || gpu_planning::is_even(array, sizes, sizes.rank - 2);
  };
  return sizes.rank > 1 && std::ranges::all_of(arrays, goes_on);
}

tile_plan plan_tiles(std::span<const array_walk> arrays, const dims& sizes, const tile_options& options,
                     std::span<tile> tiles) {
  using namespace gpu_planning;
  const index_t slack = 2 * index_t{sizeof(word16)} * std::ssize(arrays);
  const index_t room = static_cast<index_t>(options.shared_bytes) - slack;
  const index_t least_rows =
      options.cooperative ? greater(row_multiple, usual_block_threads / options.lanes) : warp_threads;
  index_t bytes_a_row = 0;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const array_walk& array = arrays[k];
    tiles[k] = {};
    const when used = when_tiled(array, sizes, options);
    if (used == when::never) continue;
    const tile_layout layout = layout_for(array, options.cooperative);
    const bool own = twin_of(arrays, tiles, k) == k;
    const index_t total = bytes_a_row + (own ? layout.row_bytes + layout.padding : 0);
    if (total > lesser(most_bytes_a_row, room / least_rows)) continue;
    bytes_a_row = total;
    tiles[k] = {array.first, layout, used, own ? when_loaded(array, used, options.fresh) : when::never,
                array.written ? used : when::never};
  }

  int threads = usual_block_threads;
  int rows = threads / options.lanes;
  if (bytes_a_row != 0) {
    const index_t fitting = lesser(usual_tile_bytes, room) / bytes_a_row;
    for (; !options.cooperative && threads > warp_threads && threads > fitting; rows = threads) threads /= 2;
    rows *= rounds_for(lesser(fitting / rows, 32), sizes.product() * options.lanes, options.multiprocessors);
    if (rows % row_multiple != 0) rows = static_cast<int>(greater(row_multiple, rows - rows % row_multiple));
  }

  index_t taken = 0;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (tiles[k].first == nullptr) continue;
    tile_layout& layout = tiles[k].layout;
    if (const std::size_t twin = twin_of(arrays, tiles, k); twin != k) {
      layout = tiles[twin].layout;
    } else {
      layout.start = static_cast<unsigned>(taken + address_of(tiles[k].first) % sizeof(word16));
      taken = round_up(layout.place_of_row(rows), sizeof(word16));
    }
  }
  const auto blocks = static_cast<int>(lesser(ceil_div(sizes.product(), rows), most_map_blocks));
  return {rows, {blocks, threads, static_cast<std::size_t>(taken)}};
}

}  // namespace meshax::detail
