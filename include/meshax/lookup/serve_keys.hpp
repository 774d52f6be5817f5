#pragma once

// Calls the caller's lookup or update on some keys, whatever its kind and the platform.

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <meshax/core/call_on.hpp>
#include <meshax/core/function_kind.hpp>
#include <meshax/core/word.hpp>
#include <meshax/lookup/ring_state.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// A functor of one of the library's tables. It writes every row, and meets the ring before each call on it.
template <class F>
concept table_functor = is_on_stream<F> && requires(const F& f, const ring_state& ring) { f.function.meet_ring(ring); };

/// The lanes share the row. Copies of bytes stay ordered with the functor's stores, whatever the type of those.
template <class Word>
MESHAX_HOST_DEVICE void clear_words(std::byte* row, index_t bytes, index_t lane, index_t lanes) {
  constexpr index_t word_bytes = sizeof(Word);
  const Word zero{};
  for (index_t at = lane * word_bytes; at < bytes; at += lanes * word_bytes)
    memcpy(__builtin_assume_aligned(row + at, alignof(Word)), &zero, sizeof(Word));
}

template <class Platform, class Key, class T, class F>
struct serve_key_step {
  const Key* keys;
  T* rows;
  index_t width;
  held_function<Platform::on_host, F> serve;

  MESHAX_HOST_DEVICE auto operator()(index_t i, [[maybe_unused]] index_t lane, [[maybe_unused]] index_t lanes) const {
    if constexpr (!Platform::on_host && !std::is_const_v<T>) {
      clear_row(i, lane, lanes);
      if constexpr (is_cooperative<F>) typename Platform::kernels::warp{}.sync();
    }
    if constexpr (!is_cooperative<F>) {
      call_on<Platform::on_host>(serve, keys[i], row(i));
    } else if constexpr (Platform::on_host) {
      call_on<true>(serve.function, solo_group{}, keys[i], row(i));
    } else {
      call_on<false>(serve.function, typename Platform::kernels::warp{}, keys[i], row(i));
    }
  }

  /// The ring's buffers are aligned, so a row is as aligned as its length.
  MESHAX_HOST_DEVICE void clear_row(index_t i, index_t lane, index_t lanes) const {
    auto* first = reinterpret_cast<std::byte*>(rows + i * width);
    const index_t bytes = width * index_t{sizeof(T)};
    if (bytes % 16 == 0) return clear_words<word16>(first, bytes, lane, lanes);
    if (bytes % 4 == 0) return clear_words<std::uint32_t>(first, bytes, lane, lanes);
    clear_words<std::uint8_t>(first, bytes, lane, lanes);
  }

  MESHAX_HOST_DEVICE view<T, 1> row(index_t i) const { return view<T, 1>(rows + i * width, width); }
};

/// A lookup's rows start as zeros. A kernel clears each as it serves it, and a CPU's chunk is sized to stay in cache.
template <class Platform, class Key, class T, class F>
auto serve_keys(device_backend& backend, const F& serve, const Key* keys, T* rows, index_t count, index_t width) {
  const host_call_scope scope;
  if constexpr (!std::is_const_v<T> && !table_functor<F> && (Platform::on_host || is_on_stream<F>))
    backend.fill(reinterpret_cast<std::byte*>(rows), 0, count * width * sizeof(T));
  if constexpr (is_on_stream<F>) {
    call_on_host(serve.function, view<const Key, 1>(keys, count), view<T, 2>(rows, count, width),
                 Platform::stream_of(backend));
  } else {
    detail::check_function<Platform>(backend, serve);
    for_each_row<Platform>(backend, count, is_cooperative<F> ? warp_threads : 1,
                           serve_key_step<Platform, Key, T, F>{keys, rows, width, serve});
  }
}

}  // namespace meshax::detail
