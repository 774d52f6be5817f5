#pragma once

// Combines the devices' values element by element, always in the devices' order, so that every replica gets the same
// bits.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <type_traits>

#include <meshax/core/device_call.hpp>
#include <meshax/core/half.hpp>
#include <meshax/core/host_call.hpp>
#include <meshax/core/streaming_stores.hpp>
#include <meshax/core/word.hpp>
#include <meshax/runtime/device_backend.hpp>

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

template <class T>
inline constexpr bool is_narrow_float = std::is_same_v<T, half> || std::is_same_v<T, bfloat16>;

/// 16-bit floats are accumulated as floats and rounded once.
template <class T>
using accumulator = std::conditional_t<is_narrow_float<T>, float, T>;

template <class T, class Sum, class Op>
struct fold_kernel {
  fold_request request;
  Op op;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    for (index_t i = thread.rank(); i < request.bytes / index_t{sizeof(T)}; i += thread.size()) {
      Sum total = request.operand<T>(0)[i];
      for (int k = 1; k < request.operands; ++k)
        total = call_on_device(op, total, static_cast<Sum>(request.operand<T>(k)[i]));
      reinterpret_cast<T*>(request.out)[i] = total;
    }
  }
};

template <class T, class Sum, class Op>
auto fold_on_host(const fold_request& request, const Op& op) {
  const host_call_scope scope;
  const index_t count = request.bytes / index_t{sizeof(T)};
  T* out = reinterpret_cast<T*>(request.out);
  index_t done = 0;
  if constexpr (std::is_arithmetic_v<Sum>) {
    // Loops of a fixed length over a local array vectorise at -O2.
    constexpr index_t tile = 256 / sizeof(Sum);
    const bool streams =
        std::is_same_v<T, Sum> && request.bytes >= uncached_result_bytes && address_of(out) % cache_line_bytes == 0;
    for (; done + tile <= count; done += tile) {
      Sum totals[tile];
      const T* first = request.operand<T>(0) + done;
      for (index_t i = 0; i < tile; ++i) totals[i] = first[i];
      for (int k = 1; k < request.operands; ++k) {
        const T* next = request.operand<T>(k) + done;
        for (index_t i = 0; i < tile; ++i) totals[i] = call_on_host(op, totals[i], static_cast<Sum>(next[i]));
      }
      if (streams) {
        stream_lines(as_bytes(out + done), as_bytes(totals), sizeof(totals));
      } else {
        for (index_t i = 0; i < tile; ++i) out[done + i] = totals[i];
      }
    }
    if (streams) finish_streaming();
  }
  for (; done < count; ++done) {
    Sum total = request.operand<T>(0)[done];
    for (int k = 1; k < request.operands; ++k)
      total = call_on_host(op, total, static_cast<Sum>(request.operand<T>(k)[done]));
    out[done] = total;
  }
}

template <class Platform, class T, class Sum, class Op>
auto make_folder([[maybe_unused]] device_backend& backend, const Op& op) {
  if constexpr (Platform::on_host) {
    return fold_function([op](const fold_request& request) { fold_on_host<T, Sum>(request, op); });
  } else if constexpr (!check_device_function<Op>()) {
    return fold_function();
  } else {
    Platform::kernels::of(backend).check_members(op);
    return fold_function([&gpu = Platform::kernels::of(backend), op](const fold_request& request) {
      if (request.bytes > 0)
        gpu.launch(gpu.grid_for(request.bytes / index_t{sizeof(T)}), fold_kernel<T, Sum, Op>{request, op});
    });
  }
}

}  // namespace meshax::detail
