#pragma once

// The kernel for a function of rows. A block copies neighbouring rows into shared memory, its threads or groups call
// the function on those copies, and it copies the outputs back. Arrays that gain nothing by this stay where they are.

#include <cstddef>
#include <type_traits>

#include <meshax/map/element_call.hpp>
#include <meshax/map/gpu_plan.hpp>
#include <meshax/primitives/tile_copy.hpp>
#include <meshax/primitives/unroll.hpp>

namespace meshax::detail {

/// For each_array: the numbers in the longest slice that is not broadcast, or zero.
struct longest_slice {
  index_t size = 0;

  template <class Array>
  MESHAX_HOST_DEVICE void operator()([[maybe_unused]] const Array& array) {
    if constexpr (Array::rank > 0 && Array::step_kind != stepping::still) size = greater(size, slice_size(array));
  }

  /// The smallest group that has a thread for each of them, up to a warp. With no slices to go by, it is a warp.
  MESHAX_HOST_DEVICE int lane_bits() const {
    return size == 0 || size > 16 ? 5 : size > 8 ? 4 : size > 4 ? 3 : size > 2 ? 2 : size > 1 ? 1 : 0;
  }
};

/// Static extents make this a constant.
template <class Ins, class Outs>
MESHAX_HOST_DEVICE longest_slice longest_slice_of(const Ins& ins, const Outs& outs) {
  longest_slice longest;
  each_array(ins, longest);
  each_array(outs, longest);
  return longest;
}

/// For with_arrays: one element's part of each array, in its tile if it has one.
template <int Depth, bool Returns>
struct tiled_rows {
  const tile* next;
  std::byte* shared;
  unsigned row;
  nest_index<Depth> index;

  template <class T, class Mapping, stepping Step>
  MESHAX_DEVICE auto operator()(const array_operand<T, Mapping, Depth, Step>& array) {
    const tile& copy = *next++;
    T* first = array.address(index);
    if (Step != stepping::still && applies<Returns>(copy.used))
      first = reinterpret_cast<T*>(shared + copy.layout.place_of_row(row));
    return array_operand<T, Mapping, Depth, stepping::still>{first, {}, array.slice};
  }
};

/// One block's copies of `rows` rows, from the `first`.
template <class Thread, bool Returns>
struct tile_batch {
  const tile* begin;
  const tile* end;
  index_t first;
  unsigned rows;

  MESHAX_DEVICE void load() const {
    // All of every tile is in flight at once, which registers could not hold.
    MESHAX_DETAIL_ROLLED
    for (const tile* copy = begin; copy != end; ++copy) {
      constexpr unsigned line = 128;
      const unsigned bytes = applies<Returns>(copy->loaded) ? rows * copy->layout.row_bytes : 0;
      MESHAX_DETAIL_ROLLED
      for (unsigned offset = line * Thread::block().rank(); offset < bytes; offset += line * Thread::block().size())
        Thread::prefetch(start_of(*copy) + offset);
    }
    MESHAX_DETAIL_ROLLED
    for (const tile* copy = begin; copy != end; ++copy) {
      if (applies<Returns>(copy->loaded)) part_of(*copy).load();
    }
  }

  MESHAX_DEVICE void store() const {
    MESHAX_DETAIL_ROLLED
    for (const tile* copy = begin; copy != end; ++copy) {
      if (applies<Returns>(copy->stored)) part_of(*copy).store();
    }
  }

  MESHAX_DEVICE std::byte* start_of(const tile& copy) const { return copy.first + first * copy.layout.row_bytes; }

  MESHAX_DEVICE tile_copy part_of(const tile& copy) const {
    return {Thread::block(), start_of(copy), rows * copy.layout.row_bytes, Thread::template shared<std::byte>(),
            copy.layout};
  }
};

template <bool Cooperative, class F, class Ins, class Outs, int Depth>
struct tile_kernel {
  static constexpr int arrays = mix_of<Ins>::value.arrays + mix_of<Outs>::value.arrays;

  F f;
  Ins ins;
  Outs outs;
  nest_box<Depth> box;
  tile tiles[arrays];
  int rows;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    using index_type = nest_index<Depth>;
    constexpr bool returns =
        std::conditional_t<Cooperative, returns_results<F, Ins, index_type, const decltype(thread.lanes(1))&>,
                           returns_results<F, Ins, index_type>>::value;
    const auto block = thread.block();
    const int lane_bits = Cooperative ? longest_slice_of(ins, outs).lane_bits() : 0;
    const index_t count = box.count();
    const index_t stride = index_t{thread.block_count()} * rows;
    MESHAX_DETAIL_ROLLED
    for (index_t first = index_t{thread.block_index()} * rows; first < count; first += stride) {
      const tile_batch<Thread, returns> batch{tiles, tiles + arrays, first,
                                              static_cast<unsigned>(lesser(rows, count - first))};
      batch.load();
      block.sync();
      MESHAX_DETAIL_ROLLED
      for (unsigned row = block.rank() >> lane_bits; row < batch.rows; row += block.size() >> lane_bits) {
        tiled_rows<Depth, returns> parts{tiles, thread.template shared<std::byte>(), row, box.locate(first + row)};
        const auto inputs = with_arrays(ins, parts);
        const auto outputs = with_arrays(outs, parts);
        if constexpr (Cooperative) {
          const auto members = thread.lanes(1 << lane_bits);
          run_element<false>(f, inputs, outputs, parts.index, members);
          members.sync();  // the next element may reuse the function's shared memory
        } else {
          run_element<false>(f, inputs, outputs, parts.index);
        }
      }
      block.sync();
      batch.store();
      if (first + stride < count) block.sync();
    }
  }
};

/// `fresh` outputs hold nothing yet.
template <bool Cooperative, class Executor, class F, class Ins, class Outs, int Depth>
void launch_tiles(const Executor& executor, const F& f, const Ins& ins, const Outs& outs, const nest_box<Depth>& box,
                  bool fresh) {
  using body_type = tile_kernel<Cooperative, F, Ins, Outs, Depth>;
  array_walk arrays[body_type::arrays];
  walk_list<Depth> list{arrays, box.start};
  each_array(ins, list);
  each_array(outs, list);
  tile_options options{.cooperative = Cooperative, .fresh = fresh, .multiprocessors = executor.multiprocessors()};
  if constexpr (!mix_of<Outs>::value.pointers) options.shared_bytes = executor.template shared_bytes_for<body_type>();
  if constexpr (Cooperative) options.lanes = 1 << longest_slice_of(ins, outs).lane_bits();
  body_type body{f, ins, outs, box, {}, 0};
  const tile_plan plan = plan_tiles(arrays, sizes_of(box), options, body.tiles);
  body.rows = plan.rows;
  executor.launch(plan.shape, body);
}

}  // namespace meshax::detail
