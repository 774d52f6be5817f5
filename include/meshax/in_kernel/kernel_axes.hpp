#pragma once

// Named axes inside the caller's own kernel. Each is bound to a level of the GPU: a thread, a warp, a block or the
// grid. On a CPU, one thread is all of those.

#include <type_traits>
#include <utility>

#include <meshax/core/axis.hpp>
#include <meshax/primitives/group_reduce.hpp>

namespace meshax {
namespace detail {

enum class tier { thread, warp, block, grid };

template <class Axis, tier Tier>
struct tier_binding {
  using axis_type = Axis;
  static constexpr tier bound_to = Tier;
};

template <class Thread>
concept lone_thread = Thread::on_host;

template <class T>
struct warp_values {
  T lane[warp_threads];
};

}  // namespace detail

/// The axis is a loop in each thread.
template <axis_tag Axis>
using on_thread = detail::tier_binding<Axis, detail::tier::thread>;

/// The axis is spread over the threads of a warp.
template <axis_tag Axis>
using on_warp = detail::tier_binding<Axis, detail::tier::warp>;

/// The axis is spread over a block: over its warps if another axis is on_warp, and otherwise over its threads.
template <axis_tag Axis>
using on_block = detail::tier_binding<Axis, detail::tier::block>;

/// The axis is spread over the grid: over the widest level that another axis is bound to, or over its threads.
template <axis_tag Axis>
using on_grid = detail::tier_binding<Axis, detail::tier::grid>;

namespace detail {

/// What bind_axes returns.
template <class Thread, class... Bindings>
struct kernel_axes {
  template <tier Tier>
  static constexpr int axes_on = (0 + ... + (Bindings::bound_to == Tier ? 1 : 0));
  template <class Axis>
  static constexpr int bindings_of = (0 + ... + (std::is_same_v<Axis, typename Bindings::axis_type> ? 1 : 0));

  static_assert(axes_on<tier::warp> <= 1 && axes_on<tier::block> <= 1 && axes_on<tier::grid> <= 1,
                "meshax: two axes are bound to the same level; a warp, a block and the grid each take one");
  static_assert(((bindings_of<typename Bindings::axis_type> == 1) && ...), "meshax: an axis is bound twice");

  template <class Axis>
  struct binding {
    static_assert(bindings_of<Axis> == 1, "meshax: unbound axis name: give it a level in bind_axes<...>");
    static constexpr auto whole = static_cast<tier>(
        (0 + ... + (std::is_same_v<Axis, typename Bindings::axis_type> ? static_cast<int>(Bindings::bound_to) : 0)));
    /// The level whose threads share one index of the axis.
    static constexpr tier member = whole > tier::block&& axes_on<tier::block> != 0 ? tier::block
                                   : whole > tier::warp&& axes_on<tier::warp> != 0 ? tier::warp
                                                                                   : tier::thread;
  };

  static constexpr bool on_host = lone_thread<Thread>;

  Thread thread;

  /// The number of `Member`s in a `Whole`.
  template <tier Member, tier Whole>
  MESHAX_HOST_DEVICE index_t count() const {
    if constexpr (on_host || Member == Whole) {
      return 1;
    } else if constexpr (Whole == tier::warp) {
      return warp_threads;
    } else if constexpr (Whole == tier::block) {
      return thread.block().size() / (Member == tier::warp ? warp_threads : 1);
    } else {
      return thread.block_count() * count<Member, tier::block>();
    }
  }

  /// The position of this thread's `Member` in its `Whole`.
  template <tier Member, tier Whole>
  MESHAX_HOST_DEVICE index_t rank() const {
    if constexpr (on_host || Member == Whole) {
      return 0;
    } else if constexpr (Whole == tier::warp) {
      return thread.warp().rank();
    } else if constexpr (Whole == tier::block) {
      return thread.block().rank() / (Member == tier::warp ? warp_threads : 1);
    } else {
      return thread.block_index() * count<Member, tier::block>() + rank<Member, tier::block>();
    }
  }

  template <class Axis, class T, class Op>
  MESHAX_HOST_DEVICE T reduce(T value, [[maybe_unused]] Op op) const {
    constexpr tier whole = binding<Axis>::whole;
    static_assert(whole != tier::grid,
                  "meshax: a kernel cannot reduce over an axis that is on_grid; bind it to a warp or a block");
    if constexpr (on_host || whole == tier::thread || whole == tier::grid) {
      return value;
    } else if constexpr (whole == tier::warp) {
      return reduce_over(thread.warp(), value, op);
    } else if constexpr (binding<Axis>::member == tier::thread) {
      return reduce_over(thread.block(), value, op);
    } else {
      warp_values<T>* warps = thread.block().template scratch<warp_values<T>>();
      const int lane = thread.warp().rank();
      warps[rank<tier::warp, tier::block>()].lane[lane] = value;
      thread.block().sync();
      value = warps[0].lane[lane];
      for (int w = 1; w < count<tier::warp, tier::block>(); ++w) value = call_on_device(op, value, warps[w].lane[lane]);
      thread.block().sync();
      return value;
    }
  }
};

template <class Op, class... Axes, class Here, class T>
MESHAX_HOST_DEVICE auto reduce_in_kernel(const Here& here, T value) {
  return reduce_element<Op, Here::on_host>(value, [&](auto own, [[maybe_unused]] Op op) {
    ((own = here.template reduce<Axes>(own, op)), ...);
    return own;
  });
}

}  // namespace detail

/// Binds axes for the calling thread: `bind_axes<on_grid<row>, on_warp<column>>(gpu::this_thread())`. A block must have
/// a multiple of 32 threads. With `cpu::this_thread()`, every axis is a loop in that one thread.
template <class... Bindings, class Thread>
  requires group<decltype(std::declval<Thread>().block())>
MESHAX_HOST_DEVICE detail::kernel_axes<Thread, Bindings...> bind_axes(Thread thread) {
  if (!detail::lone_thread<Thread> && thread.block().size() % detail::warp_threads != 0) {
    thread.stop("meshax: a block needs a multiple of 32 threads");
  }
  return {thread};
}

/// The number of threads, warps or blocks that share the axis.
template <axis_tag Axis, class... B>
MESHAX_HOST_DEVICE index_t axis_size(const detail::kernel_axes<B...>& here) {
  using bound = typename detail::kernel_axes<B...>::template binding<Axis>;
  return here.template count<bound::member, bound::whole>();
}

/// The position of this thread, warp or block among them. It owns the indices i with i % axis_size == axis_index.
template <axis_tag Axis, class... B>
MESHAX_HOST_DEVICE index_t axis_index(const detail::kernel_axes<B...>& here) {
  using bound = typename detail::kernel_axes<B...>::template binding<Axis>;
  return here.template rank<bound::member, bound::whole>();
}

// Every thread of the warp, or of the block, makes these calls and gets the result.

template <axis_tag... Axes, class... B, element T>
MESHAX_HOST_DEVICE detail::total_of<T> psum(const detail::kernel_axes<B...>& here, T value) {
  static_assert(sizeof...(Axes) > 0, "meshax: name the collective's axes, as in psum<column>(here, value)");
  return detail::reduce_in_kernel<detail::sum_op, Axes...>(here, value);
}

template <axis_tag... Axes, class... B, element T>
MESHAX_HOST_DEVICE T pmax(const detail::kernel_axes<B...>& here, T value) {
  static_assert(sizeof...(Axes) > 0, "meshax: name the collective's axes, as in pmax<column>(here, value)");
  return detail::reduce_in_kernel<detail::max_op, Axes...>(here, value);
}

template <axis_tag... Axes, class... B, element T>
MESHAX_HOST_DEVICE T pmin(const detail::kernel_axes<B...>& here, T value) {
  static_assert(sizeof...(Axes) > 0, "meshax: name the collective's axes, as in pmin<column>(here, value)");
  return detail::reduce_in_kernel<detail::min_op, Axes...>(here, value);
}

}  // namespace meshax
