#pragma once

#include <meshax/backend/gpu/gpu_backend.hpp>
#include <meshax/backend/gpu/kernel_launch.hpp>
#include <meshax/core/strided_copy.hpp>
#include <meshax/core/word.hpp>

namespace meshax::detail {

/// Copies a box one word a thread, with neighbouring threads on neighbouring words of a run.
template <class Word>
struct strided_copy_kernel {
  strided_copy plan;
  index_t run_words;
  index_t words;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    for (index_t word = thread.rank(); word < words; word += thread.size()) {
      index_t run = word / run_words;
      index_t to = (word - run * run_words) * index_t{sizeof(Word)};
      index_t from = to;
      const int outer = plan.counts.rank - 1;
      for (int d = 0; d < outer; ++d) {
        const index_t rest = run / plan.counts[d];
        const index_t i = run - rest * plan.counts[d];
        to += i * plan.to_strides[d];
        from += i * plan.from_strides[d];
        run = rest;
      }
      to += run * plan.to_strides[outer];
      from += run * plan.from_strides[outer];
      *reinterpret_cast<Word*>(plan.to + to) = *reinterpret_cast<const Word*>(plan.from + from);
    }
  }
};

/// Transposes tiles through shared memory, so that a warp both reads and writes neighbouring words. The plan has been
/// through arrange_for_tiles, and each of its runs is one word.
template <class Word>
struct transposing_copy_kernel {
  static constexpr int side = warp_threads;
  static constexpr int pitch = side + 1;  // A column then lies in different banks.

  strided_copy plan;
  index_t across;  // tiles along the first dimension
  index_t down;    // and along the second
  index_t tiles;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    Word* tile = thread.template shared<Word>();
    const int lane = thread.warp().rank();
    const int warp = thread.block().rank() / side;
    const int warps = thread.block().size() / side;
    for (index_t number = thread.block_index(); number < tiles; number += thread.block_count()) {
      index_t rest = number / across;
      const index_t i = (number - rest * across) * side;
      const index_t j = rest % down * side;
      std::byte* to = plan.to + i * plan.to_strides[0] + j * plan.to_strides[1];
      const std::byte* from = plan.from + i * plan.from_strides[0] + j * plan.from_strides[1];
      rest /= down;
      for (int d = 2; d < plan.counts.rank; ++d) {
        to += rest % plan.counts[d] * plan.to_strides[d];
        from += rest % plan.counts[d] * plan.from_strides[d];
        rest /= plan.counts[d];
      }
      const auto width = static_cast<int>(lesser(side, plan.counts[0] - i));
      const auto height = static_cast<int>(lesser(side, plan.counts[1] - j));
      for (int k = warp; k < width && lane < height; k += warps)
        tile[k * pitch + lane] = reinterpret_cast<const Word*>(from + k * plan.from_strides[0])[lane];
      thread.block().sync();
      for (int k = warp; k < height && lane < width; k += warps)
        reinterpret_cast<Word*>(to + k * plan.to_strides[1])[lane] = tile[lane * pitch + k];
      thread.block().sync();
    }
  }
};

template <class Word>
void launch_transposing_copy(gpu_backend& gpu, const strided_copy& plan) {
  using body = transposing_copy_kernel<Word>;
  const index_t across = ceil_div(plan.counts[0], body::side);
  const index_t down = ceil_div(plan.counts[1], body::side);
  const index_t tiles = plan.counts.with(0, across).with(1, down).product();
  launch_shape shape = gpu.grid_for(tiles * launch_shape{}.threads);
  shape.shared_bytes = sizeof(Word) * body::side * body::pitch;
  gpu.launch(shape, body{plan, across, down, tiles});
}

inline void launch_strided_copy(gpu_backend& gpu, const strided_copy& plan) {
  std::uintptr_t bits = address_of(plan.to) | address_of(plan.from) | plan.run_bytes;
  for (int d = 0; d < plan.counts.rank; ++d) bits |= plan.to_strides[d] | plan.from_strides[d];
  if (strided_copy tiles = plan; bits % plan.run_bytes == 0 && arrange_for_tiles(tiles)) {
    if (plan.run_bytes == 2) return launch_transposing_copy<std::uint16_t>(gpu, tiles);
    if (plan.run_bytes == 4) return launch_transposing_copy<std::uint32_t>(gpu, tiles);
    if (plan.run_bytes == 8) return launch_transposing_copy<std::uint64_t>(gpu, tiles);
  }
  with_widest_word(bits, [&]<class Word>(std::type_identity<Word>) {
    const index_t run_words = plan.run_bytes / index_t{sizeof(Word)};
    const index_t words = run_words * plan.counts.product();
    gpu.launch(gpu.grid_for(words), strided_copy_kernel<Word>{plan, run_words, words});
  });
}

}  // namespace meshax::detail
