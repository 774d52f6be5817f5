#pragma once

// How a map's kernel divides its elements among threads. That depends on addresses and strides, and not on types.

#include <cstddef>
#include <cstdint>
#include <span>

#include <meshax/core/group.hpp>
#include <meshax/core/shape.hpp>
#include <meshax/map/operand_arrays.hpp>
#include <meshax/primitives/tile_copy.hpp>

namespace meshax::detail {

/// A caller's elements may differ in cost, so a map's grid covers all of them, and the GPU balances the blocks.
inline constexpr index_t most_map_blocks = index_t{1} << 24;

/// One array of a box of elements.
struct array_walk {
  std::byte* first = nullptr;    ///< the first element's part
  index_t bytes = 0;             ///< of each element's part; zero if that has gaps
  index_t steps[max_rank] = {};  ///< for each level, in bytes
  int alignment = 1;
  bool moves = false;  ///< along the innermost level
  bool slices = false;
  bool written = false;
};

/// The walks of the inputs, and then of the outputs.
template <int Depth>
struct walk_list {
  static_assert(Depth <= max_rank, "meshax: maps nest at most 8 deep");

  array_walk* next;
  nest_index<Depth> start;

  template <class Array>
  MESHAX_HOST_DEVICE void operator()(const Array& array) {
    using T = typename Array::element_type;
    array_walk& walk = *next++;
    T* first = array.address(start);
    walk.first = static_cast<std::byte*>(const_cast<void*>(static_cast<const volatile void*>(first)));
    walk.bytes = slice_size(array) * index_t{sizeof(T)};
    if constexpr (Array::rank > 0) {
      if (array.slice.required_span_size() != slice_size(array)) walk.bytes = 0;
    }
    for (int level = 0; level < Depth; ++level) {
      nest_index<Depth> beside = start;
      ++beside.at[level];
      walk.steps[level] = (array.address(beside) - first) * index_t{sizeof(T)};
    }
    walk.alignment = alignof(T);
    walk.moves = Array::step_kind != stepping::still;
    walk.slices = Array::rank > 0;
    walk.written = !std::is_const_v<T>;
  }
};

template <int Depth>
dims sizes_of(const nest_box<Depth>& box) {
  dims sizes{Depth};
  for (int level = 0; level < Depth; ++level) sizes[level] = box.size(level);
  return sizes;
}

/// Each row along the innermost level is cut into runs of `length` elements, and a thread takes a run. The cuts fall
/// where the outputs are aligned, so a row's first run begins `phase` elements before it.
struct run_plan {
  index_t runs = 0;
  index_t runs_a_row = 0;
  int length = 1;
  bool words = false;  ///< whether a whole run is one access of each array
  int margin = 0;      ///< of a row, in which runs are not whole; not zero if the inputs' words straddle the cuts
  int rounds = 1;      ///< the runs that a thread takes in turn, and has in flight together
  unsigned phase = 0;  ///< of the first row
  unsigned phase_mask = 0;
  unsigned char phase_steps[max_rank] = {};
  launch_shape shape;
};

/// Also merges the inner levels of `sizes` where the arrays are contiguous across them. `length` is that of the
/// kernel's whole runs, or zero if it has none.
MESHAX_INLINE run_plan plan_runs(std::span<const array_walk> arrays, dims& sizes, int length, bool indexed,
                                 int multiprocessors);

/// In shorter rows, too few runs are whole.
inline constexpr index_t least_runs_a_row = 16;

/// The margin for runs of `length` elements that are cut from the start of each row.
MESHAX_INLINE int margin_from_start(std::span<const array_walk> arrays, const dims& sizes, int length);

/// Whether every array goes on with its next row where one ends, so that a word may straddle the two.
MESHAX_INLINE bool rows_adjoin(std::span<const array_walk> arrays, const dims& sizes);

/// When something is done. Only a kernel can tell whether a __device__ lambda returns its results, or takes its
/// outputs, in which case it may read them or leave some as they are.
enum class when : unsigned char { never, results_are_returned, outputs_are_taken, always };

template <bool Returns>
MESHAX_HOST_DEVICE constexpr bool applies(when condition) {
  return condition == when::always || condition == (Returns ? when::results_are_returned : when::outputs_are_taken);
}

/// An array's rows in shared memory.
struct tile {
  std::byte* first = nullptr;
  tile_layout layout;
  when used = when::never;  ///< in place of the array
  when loaded = when::never;
  when stored = when::never;
};

struct tile_options {
  int lanes = 1;  ///< that share an element
  bool cooperative = false;
  bool fresh = false;  ///< whether the outputs hold nothing yet
  std::size_t shared_bytes = 0;
  int multiprocessors = 1;
};

/// A block takes `rows` elements at a time.
struct tile_plan {
  int rows = 0;
  launch_shape shape;
};

/// Also fills in a tile for each array.
MESHAX_INLINE tile_plan plan_tiles(std::span<const array_walk> arrays, const dims& sizes, const tile_options& options,
                                   std::span<tile> tiles);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/gpu_plan.ipp>
#endif
