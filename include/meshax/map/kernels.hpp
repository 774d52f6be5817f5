#pragma once

// The kernels of a nest. Neighbouring threads, or groups, take neighbouring elements of the innermost level.

#include <type_traits>

#include <meshax/core/group.hpp>
#include <meshax/map/element_call.hpp>

namespace meshax::detail {

inline constexpr int map_threads = 256;

inline launch_shape map_grid(index_t blocks, int threads) {
  constexpr index_t most_blocks = index_t{1} << 24;  // the kernels stride, so any number will do
  return {static_cast<int>(lesser(blocks, most_blocks)), threads};
}

template <class F, class Ins, class Outs, int Depth>
struct thread_kernel;

/// A thread an element. One small load a thread cannot keep the memory bus busy, so in a large batch of small values
/// each thread loads several elements before it stores any.
template <class F, class... Ins, class... Outs, int Depth>
struct thread_kernel<F, bundle<Ins...>, bundle<Outs...>, Depth> {
  using index_type = nest_index<Depth>;
  static constexpr bool streams = ((Ins::type::rank == 0 && sizeof(typename Ins::type::element_type) <= 32) && ...) &&
                                  ((Outs::type::rank == 0) && ...);
  static constexpr int in_flight = 4;

  F f;
  bundle<Ins...> ins;
  bundle<Outs...> outs;
  nest_box<Depth> box;

  launch_shape grid() const {
    constexpr index_t fills_a_gpu = index_t{1} << 20;
    const index_t count = box.count();
    const bool several = streams && count >= fills_a_gpu;
    return map_grid(several ? count / (index_t{in_flight} * map_threads) : ceil_div(count, map_threads), map_threads);
  }

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t count = box.count();
    const index_t stride = thread.size();
    index_t i = thread.rank();
    if constexpr (streams) {
      for (; i + (in_flight - 1) * stride < count; i += in_flight * stride) {
        run_several(i, stride, std::make_integer_sequence<int, in_flight>{});
      }
    }
    for (; i < count; i += stride) run_element<false>(f, ins, outs, box.locate(i));
  }

  template <class Slot>
  using loaded_slot = slot<Slot::position, value_operand<std::remove_cvref_t<argument_of<Slot, index_type>>>>;
  using loaded_type = bundle<loaded_slot<Ins>...>;

  MESHAX_DEVICE loaded_type load([[maybe_unused]] const index_type& index) const {
    return {{{item_in<Ins>(ins).at(index)}}...};
  }

  template <class Result>
  MESHAX_DEVICE Result compute([[maybe_unused]] const loaded_type& values) const {
    return call_on_device(f, item_in<loaded_slot<Ins>>(values).value...);
  }

  template <int... U>
  MESHAX_DEVICE void run_several(index_t i, index_t stride, std::integer_sequence<int, U...> /*each*/) const {
    const index_type indices[] = {box.locate(i + U * stride)...};
    const loaded_type values[] = {load(indices[U])...};
    if constexpr (gives_value<F, argument_of<Ins, index_type>...>) {
      using result = std::remove_cvref_t<decltype(f(std::declval<argument_of<Ins, index_type>>()...))>;
      const result results[] = {compute<result>(values[U])...};
      (store_results<false>(results[U], outs, indices[U]), ...);
    } else {
      (run_element<false>(f, values[U], outs, indices[U]), ...);
    }
  }
};

/// A warp an element, or a block of `Threads`.
template <class F, class Ins, class Outs, int Depth, int Threads>
struct group_kernel {
  static constexpr int block_threads = Threads == warp_threads ? map_threads : Threads;

  F f;
  Ins ins;
  Outs outs;
  nest_box<Depth> box;

  launch_shape grid() const { return map_grid(ceil_div(box.count(), block_threads / Threads), block_threads); }

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t count = box.count();
    for (index_t i = thread.rank() / Threads; i < count; i += thread.size() / Threads) {
      if constexpr (Threads == warp_threads) {
        run_element<false>(f, ins, outs, box.locate(i), thread.warp());
      } else {
        run_element<false>(f, ins, outs, box.locate(i), thread.block());
        thread.block().sync();  // the next element may reuse the function's shared memory
      }
    }
  }
};

}  // namespace meshax::detail
