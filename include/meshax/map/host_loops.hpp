#pragma once

// The loops of a nest that run on the host: every kind of function on a CPU, and on_stream functions anywhere.

#include <memory>
#include <type_traits>

#include <meshax/map/element_function.hpp>
#include <meshax/map/lane_stage.hpp>
#include <meshax/map/streamed_rows.hpp>

// Elements do not depend on each other. Unlike `omp simd`, saying so needs no compiler flag.
#if defined(__clang__)
#define MESHAX_INDEPENDENT_LOOP
#else
#define MESHAX_INDEPENDENT_LOOP _Pragma("GCC ivdep")
#endif

namespace meshax::detail {

/// Steps the levels outside the innermost one. False after the last row.
template <int Depth>
MESHAX_HOST_DEVICE bool next_row(nest_index<Depth>& index, const nest_box<Depth>& box) {
  for (int level = Depth - 2; level >= 0; --level) {
    if (++index.at[level] < box.stop.at[level]) return true;
    index.at[level] = box.start.at[level];
  }
  return false;
}

/// No store can change a local copy, so the compiler keeps the function's members in registers.
template <class F>
using local_function = std::conditional_t<std::is_trivially_copy_constructible_v<F> && sizeof(F) <= 512, F, const F&>;

/// Where a long row should be cut so that, from there on, no vector of its first output straddles two cache lines.
/// Inputs are often aligned like the output.
template <class First, class... Rest, int Depth>
index_t aligned_cut(const bundle<First, Rest...>& outs, const nest_index<Depth>& index, index_t stop) {
  constexpr index_t long_row = 4096;
  const index_t start = index.at[Depth - 1];
  if constexpr (First::type::rank == 0) {
    if (stop - start >= long_row) {
      const auto& out = item_in<First>(outs).at(index);
      return start + static_cast<index_t>(-address_of(std::addressof(out)) % cache_line_bytes / sizeof(out));
    }
  }
  return start;
}

inline namespace MESHAX_SIMD_NAMESPACE {

/// The elements from `first` to `stop` along the innermost level.
template <class Mark, class F, class... Ins, class... Outs, int Depth>
auto run_row(const F& f, const bundle<Ins...>& ins, const bundle<Outs...>& outs, const nest_index<Depth>& row,
             index_t first, index_t stop) {
  const auto along_row = [&row](index_t i) {
    nest_index<Depth> index = row;
    index.at[Depth - 1] = i;
    return index;
  };
  if constexpr (Mark::kind == function_kind::lanewise) {
    constexpr bool numbers = fits_lanes<Ins..., Outs...>;
    static_assert(numbers,
                  "meshax: a lanewise function maps numbers and slices of numbers; pass a struct's members as "
                  "separate arguments, or leave the function plain");
#ifndef __CUDA_ARCH__  // nvcc's pass for the GPU has no vector types
    if constexpr (numbers) {
      constexpr int lanes = pick_lanes<Mark::width, Ins...>();
      for (; first + lanes <= stop; first += lanes) run_lanes<lanes>(f, ins, outs, along_row(first));
      if constexpr (constexpr int fewer = register_lanes<Ins...>(); Mark::width == 0 && fewer < lanes) {
        for (; first + fewer <= stop; first += fewer) run_lanes<fewer>(f, ins, outs, along_row(first));
      }
      // The rest are packs too, since a plain integer's division may trap.
      for (; first < stop; ++first) run_lanes<1>(f, ins, outs, along_row(first));
    }
#endif
  } else if constexpr (Mark::kind == function_kind::cooperative) {
    for (index_t i = first; i < stop; ++i) run_element<true>(f, ins, outs, along_row(i), solo_group{});
  } else {
    MESHAX_INDEPENDENT_LOOP
    for (index_t i = first; i < stop; ++i) run_element<true>(f, ins, outs, along_row(i));
  }
}

template <class Mark, class F, class Ins, class Outs, int Depth>
[[gnu::flatten, gnu::noinline]] auto run_rows(const F& function, const Ins ins, const Outs outs,
                                              const nest_box<Depth> box) {
  const local_function<F> f = function;
  const index_t stop = box.stop.at[Depth - 1];
  nest_index<Depth> row = box.start;
  constexpr bool tiles = [] {
    if constexpr (Mark::kind == function_kind::cooperative) {
      return false;
    } else {
      return can_stream<F, Ins, Outs, Depth>;
    }
  }();
  bool streams = false;
  if constexpr (tiles) streams = should_stream(ins, outs, box);
  do {
    // A loop of at most two rounds, so that the function is compiled once.
    index_t cut = aligned_cut(outs, row, stop);
    for (index_t first = row.at[Depth - 1]; first < stop; first = cut, cut = stop) {
      if (first == cut) cut = stop;
      if constexpr (tiles) {
        nest_index<Depth> start = row;
        start.at[Depth - 1] = first;
        stream_row<Mark::width>(streams, outs, start, cut, [&](const auto& tile, index_t from, index_t to) {
          run_row<Mark>(f, ins, tile, row, from, to);
        });
      } else {
        run_row<Mark>(f, ins, outs, row, first, cut);
      }
    }
  } while (next_row(row, box));
  if (streams) finish_streaming();
}

}  // namespace MESHAX_SIMD_NAMESPACE

/// `count` neighbouring slices as one view, with the batch first.
template <class Operand, class Index, std::size_t... D>
auto batch_view(const Operand& operand, const Index& index, index_t count, std::index_sequence<D...> /*dimensions*/) {
  namespace cs = cuda::std;
  using T = typename Operand::element_type;
  using extents_type = cs::extents<index_t, cs::dynamic_extent, Operand::extents_type::static_extent(D)...>;
  const extents_type extents(count, operand.shape().extent(D)...);
  if constexpr (Operand::step_kind == stepping::packed) {
    return cs::mdspan<T, extents_type>(operand.address(index), extents);
  } else {
    const cs::array<index_t, sizeof...(D) + 1> strides{operand.step(), operand.slice.stride(D)...};
    return cs::mdspan<T, extents_type, cs::layout_stride>(operand.address(index), strided_mapping(extents, strides));
  }
}

template <class Operand, class Index>
decltype(auto) batch_argument(const Operand& operand, const Index& index, [[maybe_unused]] index_t count) {
  if constexpr (Operand::step_kind == stepping::still) {
    return operand.view_at(index);
  } else if constexpr (is_iota_operand<Operand>) {
    return interval{operand.at(index), operand.at(index) + count};
  } else {
    return batch_view(operand, index, count, std::make_index_sequence<Operand::rank>{});
  }
}

template <class F, class... Args>
auto enqueue_one([[maybe_unused]] const F& f, [[maybe_unused]] Args&&... arguments) {
  constexpr bool takes = std::is_invocable_v<F&, Args...>;
  static_assert(takes,
                "meshax: an on_stream function takes views of its inputs and outputs, and then the stream: a "
                "cpu::stream on CPUs, and a cudaStream_t or a cuda::stream_ref on GPUs; overload it to serve both");
  if constexpr (takes) call_on_host(f, std::forward<Args>(arguments)...);
}

/// The host may not be able to read the arrays, so even a number arrives as a view.
template <bool Batched, class F, class... Ins, class... Outs, int Depth, class Stream>
auto enqueue_rows(const F& f, [[maybe_unused]] const bundle<Ins...>& ins, const bundle<Outs...>& outs,
                  const nest_box<Depth>& box, Stream stream) {
  nest_index<Depth> row = box.start;
  do {
    if constexpr (Batched) {
      const index_t count = box.size(Depth - 1);
      enqueue_one(f, batch_argument(item_in<Ins>(ins), row, count)...,
                  batch_argument(item_in<Outs>(outs), row, count)..., stream);
    } else {
      for (nest_index<Depth> index = row; index.at[Depth - 1] < box.stop.at[Depth - 1]; ++index.at[Depth - 1]) {
        enqueue_one(f, item_in<Ins>(ins).view_at(index)..., item_in<Outs>(outs).view_at(index)..., stream);
      }
    }
  } while (next_row(row, box));
}

}  // namespace meshax::detail
