#pragma once

// Combines the devices' values element by element, always in the devices' order, so that every replica gets the same
// bits.

#include <cstddef>
#include <functional>
#include <type_traits>

#include <meshax/core/call_on.hpp>
#include <meshax/core/streaming_stores.hpp>
#include <meshax/core/word.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// `operands` arrays of `bytes` each. The one at position `own` is `mine`; the others lie one after another at
/// `others`.
struct fold_request {
  std::byte* out;
  const std::byte* mine;
  const std::byte* others;
  int own;
  int operands;
  index_t bytes;

  template <class T>
  MESHAX_HOST_DEVICE const T* operand(int i) const {
    return reinterpret_cast<const T*>(i == own ? mine : others + (i < own ? i : i - 1) * bytes);
  }
};

using fold_function = std::function<void(const fold_request&)>;

/// Folds element `first + i` of every operand.
template <bool OnHost, class T, class Sum, class Op>
struct fold_step {
  fold_request request;
  index_t first;
  held_function<OnHost, Op> op;

  MESHAX_PICKS_SIDE
  MESHAX_HOST_DEVICE auto operator()(index_t i) const {
    Sum total = request.operand<T>(0)[first + i];
    for (int k = 1; k < request.operands; ++k) {
      const T* next = request.operand<T>(k) + first;
      if constexpr (OnHost) {
        total = call_on_host(op, total, static_cast<Sum>(next[i]));
      } else {
        total = convert_on_device<Sum>(call_on_device(op, total, static_cast<Sum>(next[i])));
      }
    }
    reinterpret_cast<T*>(request.out)[first + i] = total;
  }
};

/// Folds a tile of numbers on a CPU. Loops of a fixed length over a local array vectorise at -O2.
template <class T, class Sum, class Op>
struct fold_tile_step {
  static constexpr index_t tile = 256 / sizeof(Sum);

  fold_request request;
  const Op& op;
  bool streams;

  auto operator()(index_t number) const {
    const index_t start = number * tile;
    Sum totals[tile];
    const T* first = request.operand<T>(0) + start;
    for (index_t i = 0; i < tile; ++i) totals[i] = first[i];
    for (int k = 1; k < request.operands; ++k) {
      const T* next = request.operand<T>(k) + start;
      __asm__ __volatile__("");  // Or g++ -O3 fuses two operands' loops into one that it does not vectorise.
      for (index_t i = 0; i < tile; ++i) totals[i] = call_on_host(op, totals[i], static_cast<Sum>(next[i]));
    }
    T* out = reinterpret_cast<T*>(request.out) + start;
    if (streams) {
      stream_lines(as_bytes(out), as_bytes(totals), sizeof(totals));
    } else {
      for (index_t i = 0; i < tile; ++i) out[i] = totals[i];
    }
  }
};

template <class Platform, class T, class Sum, class Op>
auto fold_operands(device_backend& backend, const fold_request& request, const Op& op) {
  const host_call_scope scope;
  const index_t count = request.bytes / index_t{sizeof(T)};
  index_t done = 0;
  if constexpr (Platform::on_host && std::is_arithmetic_v<Sum>) {
    using step = fold_tile_step<T, Sum, Op>;
    const bool streams = std::is_same_v<T, Sum> && request.bytes >= uncached_result_bytes &&
                         address_of(request.out) % cache_line_bytes == 0;
    for_each_item<Platform>(backend, count / step::tile, step{request, op, streams});
    if (streams) finish_streaming();
    done = count - count % step::tile;
  }
  for_each_item<Platform>(backend, count - done, fold_step<Platform::on_host, T, Sum, Op>{request, done, op});
}

template <class Platform, class T, class Sum, class Op>
auto make_folder(device_backend& backend, const Op& op) {
  check_function<Platform>(backend, op);
  return fold_function(
      [&backend, op](const fold_request& request) { fold_operands<Platform, T, Sum>(backend, request, op); });
}

}  // namespace meshax::detail
