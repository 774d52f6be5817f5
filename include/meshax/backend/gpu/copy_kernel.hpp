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

inline void launch_strided_copy(gpu_backend& gpu, const strided_copy& plan) {
  std::uintptr_t bits = address_of(plan.to) | address_of(plan.from) | plan.run_bytes;
  for (int d = 0; d < plan.counts.rank; ++d) bits |= plan.to_strides[d] | plan.from_strides[d];
  with_widest_word(bits, [&]<class Word>(std::type_identity<Word>) {
    const index_t run_words = plan.run_bytes / index_t{sizeof(Word)};
    const index_t words = run_words * plan.counts.product();
    gpu.launch(gpu.grid_for(words), strided_copy_kernel<Word>{plan, run_words, words});
  });
}

}  // namespace meshax::detail
