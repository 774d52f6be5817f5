#pragma once

// The kernel for a function of numbers. A thread takes a run of neighbouring elements, as many as fill 16 bytes of the
// widest array. It goes one element at a time at the ends of rows, and where the arrays have no such runs.

#include <meshax/map/element_call.hpp>
#include <meshax/map/gpu_plan.hpp>
#include <meshax/map/held_run.hpp>
#include <meshax/primitives/grid_stride.hpp>
#include <meshax/primitives/unroll.hpp>

namespace meshax::detail {

/// A box cut into runs.
template <int Depth>
struct box_of_runs {
  static constexpr int inner = Depth - 1;

  run_plan plan;
  nest_box<Depth> numbers;  ///< with the runs of a row, from zero, in place of its elements
  index_t start;            ///< of each row
  index_t stop;

  box_of_runs(const run_plan& cuts, const nest_index<Depth>& first, const dims& sizes)
      : plan(cuts), numbers{first, first}, start(first.at[inner]), stop(start + sizes[inner]) {
    for (int level = 0; level < inner; ++level) numbers.stop.at[level] += sizes[level];
    numbers.start.at[inner] = 0;
    numbers.stop.at[inner] = plan.runs_a_row;
  }

  /// The elements of a run, which may be none, go from `index` up to `end`.
  struct run {
    nest_index<Depth> index;
    index_t end;
  };

  MESHAX_DEVICE run locate(index_t number) const {
    nest_index<Depth> index = numbers.start;
    index.at[inner] = number;
    unsigned phase = plan.phase;
    if (Depth > 1 && plan.runs != plan.runs_a_row) {
      index = numbers.locate(number);
      for (int level = 0; level < inner; ++level)
        phase += static_cast<unsigned>(index.at[level] - numbers.start.at[level]) * plan.phase_steps[level];
    }
    const index_t first = start + index.at[inner] * plan.length - (phase & plan.phase_mask);
    index.at[inner] = greater(first, start);
    return {index, number < plan.runs ? lesser(first + plan.length, stop) : start};
  }
};

/// For each_array.
template <class Thread, int Depth>
struct prefetch_elements {
  nest_index<Depth> index;

  MESHAX_PICKS_SIDE
  template <class Array>
  MESHAX_HOST_DEVICE void operator()([[maybe_unused]] const Array& array) const {
    if constexpr (Array::rank == 0 && Array::step_kind != stepping::still) Thread::prefetch(array.address(index));
  }
};

template <class F, class Ins, class Outs, int Depth>
struct run_kernel {
  static constexpr int inner = Depth - 1;
  static constexpr array_mix mix = mix_of<Ins>::value + mix_of<Outs>::value;
  static constexpr int length = mix_of<Outs>::value.pointers ? 0 : mix.run_length();

  F f;
  Ins ins;
  Outs outs;
  box_of_runs<Depth> runs;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const run_plan& plan = runs.plan;
    const index_t a_block = index_t{usual_block_threads} * plan.rounds;
    MESHAX_DETAIL_ROLLED
    for (index_t base = thread.block_index() * a_block; base < plan.runs; base += thread.block_count() * a_block) {
      const index_t first = base + thread.block().rank();
      // Prefetching keeps later rounds in flight with no registers, and no more copies of the function. Runs that
      // straddle words load their inputs one after another, so they prefetch the first round too.
      MESHAX_DETAIL_ROLLED
      for (int round = plan.margin == 0 ? 1 : 0; round < plan.rounds; ++round) {
        const auto run = runs.locate(first + index_t{round} * usual_block_threads);
        const prefetch_elements<Thread, Depth> prefetch{run.index};
        if (run.index.at[inner] < run.end) each_array(ins, prefetch);
      }
      MESHAX_DETAIL_ROLLED
      for (int round = 0; round < plan.rounds; ++round)
        map_run(thread.warp(), first + index_t{round} * usual_block_threads);
    }
  }

  /// Every lane of the warp makes the call, with the next number or one past the last.
  template <class Warp>
  MESHAX_DEVICE void map_run([[maybe_unused]] Warp warp, index_t number) const {
    auto run = runs.locate(number);
    if constexpr (length != 0) {
      if (runs.plan.words && map_whole_run(warp, run.index, run.end)) return;
    }
    MESHAX_DETAIL_ROLLED
    for (; run.index.at[inner] < run.end; ++run.index.at[inner]) run_element<false>(f, ins, outs, run.index);
  }

  /// False if the run is not whole.
  template <class Warp>
  MESHAX_DEVICE bool map_whole_run(Warp warp, const nest_index<Depth>& index, index_t end) const {
    const input_runs<length, Depth, Warp> load_input(warp, index, end, {runs.start, runs.stop}, runs.plan.margin);
    const auto inputs = with_arrays(ins, load_input);
    if (!load_input.whole) return false;
    const output_runs<length, Depth, !returns_results<F, Ins, nest_index<Depth>>::value> load_output{index};
    const auto outputs = with_arrays(outs, load_output);
    run_index<Depth> element{index, {0}};
    MESHAX_DETAIL_UNROLLED
    for (int place = 0; place < length; ++place) {
      element.at[inner] = index.at[inner] + place;
      element.place = place;
      run_element<false>(f, inputs, outputs, element);
    }
    const store_runs store;
    each_array(outputs, store);
    return true;
  }
};

template <class Executor, class F, class Ins, class Outs, int Depth>
void launch_runs(const Executor& executor, const F& f, const Ins& ins, const Outs& outs, const nest_box<Depth>& box) {
  using body_type = run_kernel<F, Ins, Outs, Depth>;
  array_walk arrays[body_type::mix.arrays];
  walk_list<Depth> list{arrays, box.start};
  each_array(ins, list);
  each_array(outs, list);
  dims sizes = sizes_of(box);
  const run_plan plan = plan_runs(arrays, sizes, body_type::length, body_type::mix.indexed, executor.multiprocessors());
  executor.launch(plan.shape, body_type{f, ins, outs, {plan, box.start, sizes}});
}

}  // namespace meshax::detail
