#pragma once

// Gathers, scatters and strided copies of rows of bytes.

#include <cstddef>
#include <cstring>
#include <utility>

#include <meshax/core/layout.hpp>
#include <meshax/core/streaming_stores.hpp>
#include <meshax/core/word.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/segmented_rows.hpp>

namespace meshax::detail {

/// Rows `stride` bytes apart: the first ones, or those that `picks` names.
template <class Byte>
struct picked_rows {
  Byte* first;
  index_t stride;
  const id_index* picks = nullptr;
  const index_t* shifts = nullptr;  // as in segmented_rows, if there are picks

  MESHAX_HOST_DEVICE id_index pick(index_t i) const { return picks == nullptr ? static_cast<id_index>(i) : picks[i]; }
  MESHAX_HOST_DEVICE Byte* row(id_index picked) const { return first + (picked * stride + shift_of(shifts, picked)); }

  /// Null where the pick is no_id.
  Byte* operator[](index_t i) const {
    if (picks == nullptr) return first + i * stride;
    return picks[i] == no_id ? nullptr : row(picks[i]);
  }
};

template <class Byte>
picked_rows<Byte> pick_rows(const segmented_rows& rows, const id_index* picks) {
  return {rows.first, rows.stride, picks, rows.shifts};
}

/// The picks in `range` stand for other rows: the first of them for row 0 of `rows`, and so on.
struct row_detour {
  interval range{};
  picked_rows<const std::byte> rows{nullptr, 0};

  /// The row for a pick among `usual`, or null if it is missing.
  MESHAX_HOST_DEVICE const std::byte* resolve(const picked_rows<const std::byte>& usual, id_index pick) const {
    if (pick < range.start || pick >= range.stop) return pick == no_id ? nullptr : usual.row(pick);
    const id_index other = rows.pick(pick - range.start);
    return other == no_id ? nullptr : rows.row(other);
  }
};

struct row_move {
  picked_rows<std::byte> to;          // a missing row is skipped
  picked_rows<const std::byte> from;  // a missing row reads as zeros
  index_t count;                      // at most most_ids
  index_t bytes;
  row_detour detour{};  // of `from`, on a GPU
};

/// Up to a warp shares a row, so reads and writes coalesce. Each thread keeps several rows in flight, and reads all
/// their picks before it looks at any, to hide the latency of the dependent read.
template <class Word>
struct move_rows_kernel {
  static constexpr int rows_in_flight = 4;
  static constexpr index_t word_bytes = sizeof(Word);

  row_move move;
  int lane_bits;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t lanes = index_t{1} << lane_bits;
    const index_t teams = thread.size() >> lane_bits;
    for (index_t first = thread.rank() >> lane_bits; first < move.count; first += teams * rows_in_flight) {
      id_index from[rows_in_flight];
      id_index to[rows_in_flight];
      for (int r = 0; r < rows_in_flight; ++r) {
        const index_t i = first + r * teams;
        from[r] = i < move.count ? move.from.pick(i) : no_id;
        to[r] = i < move.count ? move.to.pick(i) : no_id;
      }
      const std::byte* sources[rows_in_flight];
      for (int r = 0; r < rows_in_flight; ++r) sources[r] = move.detour.resolve(move.from, from[r]);
      // Counted in words, nvcc unrolls this loop, and the kernel takes twice the registers.
      for (index_t at = (thread.rank() & (lanes - 1)) * word_bytes; at < move.bytes; at += lanes * word_bytes) {
        Word values[rows_in_flight];
        for (int r = 0; r < rows_in_flight; ++r)
          values[r] = sources[r] == nullptr ? Word{} : *reinterpret_cast<const Word*>(sources[r] + at);
        for (int r = 0; r < rows_in_flight; ++r) {
          if (to[r] != no_id) *reinterpret_cast<Word*>(move.to.row(to[r]) + at) = values[r];
        }
      }
    }
  }
};

/// It finds a row's addresses once, some rows ahead, and prefetches the one that is picked.
template <class Copy>
void copy_rows_on_host(const row_move move, Copy copy) {
  constexpr std::size_t ring = 64;
  const index_t ahead = move.bytes <= 128 ? 48 : 16;
  std::pair<std::byte*, const std::byte*> rows[ring];
  for (index_t i = -ahead; i < move.count; ++i) {
    if (const index_t later = i + ahead; later < move.count) {
      const auto [to, from] = rows[later % ring] = {move.to[later], move.from[later]};
      if (const std::byte* far = move.from.picks != nullptr ? from : to) prefetch_bytes(far, move.bytes);
    }
    if (i < 0) continue;
    const auto [to, from] = rows[i % ring];
    if (to != nullptr && from != nullptr) copy(to, from, move.bytes);
    if (to != nullptr && from == nullptr) std::memset(to, 0, move.bytes);
  }
}

inline void move_rows_on_host(const row_move& move) {
  if (move.to.picks == nullptr && move.to.stride == move.bytes && streams_rows(move.to.first, move.count, move.bytes)) {
    copy_rows_on_host(move, [](std::byte* to, const std::byte* from, index_t bytes) { stream_lines(to, from, bytes); });
    return finish_streaming();
  }
  // A call would cost more than the copy.
  if (move.bytes >= 32 && move.bytes <= 64) {
    return copy_rows_on_host(move, [](std::byte* to, const std::byte* from, index_t bytes) {
      std::memcpy(to, from, 32);
      std::memcpy(to + bytes - 32, from + bytes - 32, 32);
    });
  }
  copy_rows_on_host(move, [](std::byte* to, const std::byte* from, index_t bytes) { std::memcpy(to, from, bytes); });
}

template <class Platform>
void move_rows([[maybe_unused]] device_backend& backend, const row_move& move) {
  if (move.count == 0 || move.bytes == 0) return;
  if constexpr (Platform::on_host) {
    move_rows_on_host(move);
  } else {
    auto& gpu = Platform::kernels::of(backend);
    const std::uintptr_t bits = address_of(move.to.first) | address_of(move.from.first) | move.to.stride |
                                move.from.stride | move.bytes | address_of(move.detour.rows.first) |
                                move.detour.rows.stride;
    with_widest_word(bits, [&]<class Word>(std::type_identity<Word>) {
      const int lane_bits = lane_bits_for(move.bytes / index_t{sizeof(Word)});
      gpu.launch(gpu.grid_for(ceil_div(move.count, move_rows_kernel<Word>::rows_in_flight) << lane_bits),
                 move_rows_kernel<Word>{move, lane_bits});
    });
  }
}

}  // namespace meshax::detail
