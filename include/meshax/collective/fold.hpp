#pragma once

// Combines the devices' values element by element, always in the devices' order, so that every replica gets the same
// bits.

#include <cstddef>
#include <functional>
#include <optional>
#include <type_traits>

#include <meshax/core/call_on.hpp>
#include <meshax/core/streaming_stores.hpp>
#include <meshax/core/word.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/operators.hpp>
#include <meshax/primitives/sums.hpp>
#include <meshax/runtime/device.hpp>
#include <meshax/runtime/float_modes.hpp>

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
  int divisor = operands;  // of a mean

  template <class T>
  MESHAX_HOST_DEVICE const T* operand(int i) const {
    return reinterpret_cast<const T*>(i == own ? mine : others + (i < own ? i : i - 1) * bytes);
  }
};

using fold_function = std::function<void(const fold_request&)>;

/// A fold reads `In`, accumulates in `Sum`, divides if it is a `Mean`, and rounds to `Out`.
template <class In, class Sum = In, class Out = In, bool Mean = false>
struct fold_types {
  using in = In;
  using sum = Sum;
  using out = Out;

  MESHAX_HOST_DEVICE static Out result(const Sum& total, [[maybe_unused]] int divisor) {
    if constexpr (Mean) {
      using real = std::conditional_t<std::is_same_v<Sum, wide_integer>, double, Sum>;
      return static_cast<Out>(static_cast<real>(total) / static_cast<real>(divisor));
    } else {
      return static_cast<Out>(total);
    }
  }
};

template <class Op, class Sum>
concept sums_in_blocks = std::is_same_v<Op, sum_op> && inexact<Sum>;

/// Folds element `first + i` of every operand.
template <bool OnHost, class Types, class Op>
struct fold_step {
  using T = typename Types::in;
  using Sum = typename Types::sum;

  fold_request request;
  index_t first;
  held_function<OnHost, Op> op;

  MESHAX_PICKS_SIDE
  MESHAX_HOST_DEVICE auto operator()(index_t i) const {
    auto total = static_cast<Sum>(request.operand<T>(0)[first + i]);
    [[maybe_unused]] std::conditional_t<sums_in_blocks<Op, Sum>, Sum, int> carried = 0;
    for (int k = 1; k < request.operands; ++k) {
      if constexpr (sums_in_blocks<Op, Sum>) {
        if (k % block_terms == 0) carry(total, carried);
      }
      const T* next = request.operand<T>(k) + first;
      if constexpr (OnHost) {
        total = call_on_host(op, total, static_cast<Sum>(next[i]));
      } else {
        total = convert_on_device<Sum>(call_on_device(op, total, static_cast<Sum>(next[i])));
      }
    }
    if constexpr (sums_in_blocks<Op, Sum>) {
      if (request.operands > block_terms) total += carried;
    }
    reinterpret_cast<typename Types::out*>(request.out)[first + i] = Types::result(total, request.divisor);
  }
};

/// Folds a tile of numbers on a CPU. Loops of a fixed length over a local array vectorise at -O2.
template <class Types, class Op>
struct fold_tile_step {
  using T = typename Types::in;
  using Sum = typename Types::sum;
  using Out = typename Types::out;
  static constexpr index_t tile = 256 / sizeof(Sum);

  fold_request request;
  const Op& op;
  bool streams;

  auto operator()(index_t number) const {
    const index_t start = number * tile;
    Sum totals[tile];
    const T* first = request.operand<T>(0) + start;
    for (index_t i = 0; i < tile; ++i) totals[i] = static_cast<Sum>(first[i]);
    const int operands = request.operands;
    if (sums_in_blocks<Op, Sum> && operands > block_terms) {
      add_in_blocks(totals, start);
    } else {
      for (int k = 1; k < operands; ++k) add(totals, request.operand<T>(k) + start);
    }
    Out* out = reinterpret_cast<Out*>(request.out) + start;
    const int divisor = request.divisor;
    if constexpr (std::is_same_v<Sum, Out>) {
      if (streams) {
        for (Sum& total : totals) total = Types::result(total, divisor);
        return stream_lines(as_bytes(out), as_bytes(totals), sizeof(totals));
      }
    }
    for (index_t i = 0; i < tile; ++i) out[i] = Types::result(totals[i], divisor);
  }

  [[gnu::always_inline]] auto add(Sum (&totals)[tile], const T* __restrict next) const {
    __asm__ __volatile__("");  // Or g++ -O3 fuses two operands' loops into one that it does not vectorise.
    for (index_t i = 0; i < tile; ++i) totals[i] = call_on_host(op, totals[i], static_cast<Sum>(next[i]));
  }

  [[gnu::always_inline]] auto add_in_blocks([[maybe_unused]] Sum (&totals)[tile],
                                            [[maybe_unused]] index_t start) const {
    if constexpr (sums_in_blocks<Op, Sum>) {
      Sum carried[tile] = {};
      for (int k = 1; k < request.operands; ++k) {
        for (index_t i = 0; k % block_terms == 0 && i < tile; ++i) carry(totals[i], carried[i]);
        add(totals, request.operand<T>(k) + start);
      }
      for (index_t i = 0; i < tile; ++i) totals[i] += carried[i];
    }
  }
};

template <class Platform, class Types, class Op>
auto fold_operands(device_backend& backend, const fold_request& request, const Op& op) {
  const host_call_scope scope;
  const index_t count = request.bytes / index_t{sizeof(typename Types::in)};
  index_t done = 0;
  if constexpr (Platform::on_host && std::is_arithmetic_v<typename Types::sum>) {
    using step = fold_tile_step<Types, Op>;
    const bool streams = request.bytes >= uncached_result_bytes && address_of(request.out) % cache_line_bytes == 0;
    for_each_item<Platform>(backend, count / step::tile, step{request, op, streams});
    if (streams) finish_streaming();
    done = count - count % step::tile;
  }
  for_each_item<Platform>(backend, count - done, fold_step<Platform::on_host, Types, Op>{request, done, op});
}

/// The devices of one process have their caller's floating-point modes. Those of several may have different ones, so
/// they fold in the standard modes.
template <class Platform, class Types, class Op>
auto make_folder(const device_state& self, const Op& op) {
  device_backend& backend = *self.context.backend();
  check_function<Platform>(backend, op);
  const bool across_processes = !self.mesh.devices->all_local();
  return fold_function([&backend, op, across_processes](const fold_request& request) {
    std::optional<standard_float_modes> modes;
    if (Platform::on_host && across_processes) modes.emplace();
    fold_operands<Platform, Types>(backend, request, op);
  });
}

}  // namespace meshax::detail
