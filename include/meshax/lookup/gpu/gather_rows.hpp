#pragma once

#include <bit>

#include <meshax/core/group.hpp>
#include <meshax/core/word.hpp>
#include <meshax/lookup/routing.hpp>

namespace meshax::detail {

/// Row i of `out` becomes row positions[i] of `rows`. Up to a warp shares a row, so reads and writes coalesce, and each
/// thread keeps several rows in flight to hide the latency of the dependent read.
template <class Word>
struct gather_rows_kernel {
  static constexpr int rows_in_flight = 4;

  Word* out;
  const Word* rows;
  const id_index* positions;
  index_t count;
  index_t row_words;
  int lane_bits;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t lanes = index_t{1} << lane_bits;
    const index_t teams = thread.size() >> lane_bits;
    for (index_t first = thread.rank() >> lane_bits; first < count; first += teams * rows_in_flight) {
      index_t starts[rows_in_flight];
      for (int r = 0; r < rows_in_flight; ++r) starts[r] = positions[lesser(first + r * teams, count - 1)] * row_words;
      for (index_t word = thread.rank() & (lanes - 1); word < row_words; word += lanes) {
        Word values[rows_in_flight];
        for (int r = 0; r < rows_in_flight; ++r) values[r] = rows[starts[r] + word];
        for (int r = 0; r < rows_in_flight; ++r) {
          if (first + r * teams < count) out[(first + r * teams) * row_words + word] = values[r];
        }
      }
    }
  }
};

template <class Kernels>
void gather_rows(device_backend& backend, std::byte* out, const std::byte* rows, const id_index* positions,
                 index_t count, index_t row_bytes) {
  if (count == 0) return;
  auto& gpu = Kernels::of(backend);
  with_widest_word(address_of(out) | address_of(rows) | row_bytes, [&]<class Word>(std::type_identity<Word>) {
    using kernel_type = gather_rows_kernel<Word>;
    const index_t row_words = row_bytes / index_t{sizeof(Word)};
    const auto lane_bits =
        static_cast<int>(std::bit_width(static_cast<std::uint64_t>(lesser(row_words, warp_threads) - 1)));
    gpu.launch(gpu.grid_for(ceil_div(count, kernel_type::rows_in_flight) << lane_bits),
               kernel_type{reinterpret_cast<Word*>(out), reinterpret_cast<const Word*>(rows), positions, count,
                           row_words, lane_bits});
  });
}

}  // namespace meshax::detail
