#pragma once

// The one engine under vmap, pmap and xmap: it runs a function of any kind on a box of a nest, on any executor.

#include <meshax/map/host_loops.hpp>
#include <meshax/map/one_lane.hpp>
#include <meshax/map/run_kernel.hpp>
#include <meshax/map/tile_kernel.hpp>
#include <meshax/primitives/grid_stride.hpp>

namespace meshax::detail {

/// Refuses an argument that is no array, and holds an address that a GPU cannot follow.
template <class Executor, class V>
void check_value(const Executor& executor, const V& value) {
  if constexpr (is_function_address<V>) check_device_function<V>();
  executor.check_members(value);
}

template <class Executor, class Operand>
void check_operand(const Executor& /*executor*/, const Operand& /*operand*/) {}
template <class Executor, class V>
void check_operand(const Executor& executor, const value_operand<V>& operand) {
  check_value(executor, operand.value);
}

/// A warp or a block an element.
template <class F, class Ins, class Outs, int Depth>
struct shared_element_step {
  F f;
  Ins ins;
  Outs outs;
  nest_box<Depth> box;

  MESHAX_HOST_DEVICE index_t count() const { return box.count(); }

  template <class Group>
  MESHAX_DEVICE void operator()(index_t i, const Group& members) const {
    run_element<false>(f, ins, outs, box.locate(i), members);
  }
};

template <class Executor, class F, class Ins, class Outs, int Depth>
void launch_elements(const Executor& executor, const F& f, const Ins& ins, const Outs& outs, const nest_box<Depth>& box,
                     [[maybe_unused]] bool fresh) {
  if constexpr (mix_of<Ins>::value.bulky || mix_of<Outs>::value.bulky) {
    launch_tiles<false>(executor, f, ins, outs, box, fresh);
  } else {
    launch_runs(executor, f, ins, outs, box);
  }
}

template <class Mark, class Executor, class F, class... Ins, class... Outs, int Depth>
void launch_nest(const Executor& executor, const F& f, const bundle<Ins...>& ins, const bundle<Outs...>& outs,
                 const nest_box<Depth>& box, [[maybe_unused]] bool fresh) {
  if constexpr (!std::is_base_of_v<own_function, F>) executor.check_members(f);
  (check_operand(executor, item_in<Ins>(ins)), ...);
  if constexpr (Mark::kind == function_kind::cooperative) {
    if constexpr (Mark::width == 0 && mix_of<bundle<Ins..., Outs...>>::value.scattered) {
      launch_tiles<true>(executor, f, ins, outs, box, fresh);
    } else {
      launch_groups<Mark::width == 0 ? warp_threads : Mark::width>(
          executor, most_map_blocks, shared_element_step<F, bundle<Ins...>, bundle<Outs...>, Depth>{f, ins, outs, box});
    }
  } else if constexpr (Mark::kind == function_kind::lanewise) {
    if constexpr (fits_lanes<Ins..., Outs...>) {
      launch_elements(executor, f, one_lane_operands(ins), one_lane_operands(outs), box, fresh);
    } else {
      launch_elements(executor, f, ins, outs, box, fresh);
    }
  } else {
    launch_elements(executor, f, ins, outs, box, fresh);
  }
}

inline namespace MESHAX_SIMD_NAMESPACE {

/// `fresh` outputs hold nothing yet, so a kernel need not keep what the function leaves unwritten.
template <class Executor, class F, class Ins, class Outs, int Depth>
auto run_nest([[maybe_unused]] const Executor& executor, const F& marked, const Ins& ins, const Outs& outs,
              const nest_box<Depth>& box, [[maybe_unused]] bool fresh = false) {
  using marks = mark_of<F>;
  if (box.count() == 0) return;
  const host_call_scope scope;
  if constexpr (marks::kind == function_kind::on_stream || marks::kind == function_kind::batched) {
    enqueue_rows<marks::kind == function_kind::batched>(unmarked(marked), ins, outs, box, executor.stream());
  } else if constexpr (Executor::on_host) {
    run_rows<mark<marks::kind, marks::width>>(unmarked(marked), ins, outs, box);
  } else if constexpr (check_device_function<unmarked_type<F>>()) {
    launch_nest<mark<marks::kind, marks::width>>(executor, unmarked(marked), ins, outs, box, fresh);
  }
}

/// Fills in how run_nest would run a function of type F.
template <bool OnHost, class F, class... Ins>
void explain_method(explanation& plan, const bundle<Ins...>& /*ins*/, [[maybe_unused]] longest_slice longest) {
  using marks = mark_of<F>;
  if constexpr (marks::kind == function_kind::on_stream) {
    plan.method = "a host call an element";
  } else if constexpr (marks::kind == function_kind::batched) {
    plan.method = "a batched host call a chunk";
  } else if constexpr (marks::kind == function_kind::cooperative) {
    plan.lanes = OnHost ? 1 : marks::width != 0 ? marks::width : 1 << longest.lane_bits();
    plan.method = OnHost                       ? "a loop, with a group of one thread"
                  : plan.lanes < warp_threads  ? "a kernel a chunk, part of a warp an element"
                  : plan.lanes == warp_threads ? "a kernel a chunk, a warp an element"
                                               : "a kernel a chunk, a block an element";
  } else if constexpr (!OnHost) {
    plan.method = "a kernel a chunk, a thread an element";
  } else if constexpr (marks::kind == function_kind::lanewise) {
    plan.lanes = pick_lanes<marks::width, Ins...>();
    plan.method = "SIMD packs across the batch";
  } else {
    plan.lanes = register_lanes<Ins...>();
    plan.method = "a loop, in SIMD lanes if the compiler can vectorise the function";
  }
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail
