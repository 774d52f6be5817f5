#pragma once

// Loops over a run of ids on a CPU, where each instruction counts.

#include <bit>
#include <cstdint>
#include <cstring>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

inline constexpr index_t most_listed = 1024;

/// A loop over the ids of many bags finds each id's bag in an array of bytes. One store notes this many of them.
inline constexpr index_t stroke = 32;

/// Lists each i below `count`, at most most_listed, for which `holds(i)`, and returns how many there are. The answers
/// have a loop of their own, which may vectorise and takes no branch, and are then read 64 at a time.
template <class Holds>
[[gnu::always_inline]] inline index_t list_where(index_t count, id_index* __restrict listed, const Holds& holds) {
  // Its product with eight bytes of 0 or 1 has them as the bits of its top byte.
  constexpr std::uint64_t packer = std::endian::native == std::endian::little ? 0x0102040810204080 : 0x8040201008040201;
  std::uint8_t answers[most_listed + 64];
  for (index_t i = 0; i < count; ++i) answers[i] = holds(i) ? 1 : 0;
  std::memset(answers + count, 0, 64);
  index_t found = 0;
  for (index_t first = 0; first < count; first += 64) {
    std::uint64_t bits = 0;
    for (index_t k = 0; k < 64; k += 8) {
      std::uint64_t eight = 0;
      std::memcpy(&eight, answers + first + k, sizeof(eight));
      bits |= eight * packer >> 56 << k;
    }
    for (; bits != 0; bits &= bits - 1) listed[found++] = static_cast<id_index>(first + std::countr_zero(bits));
  }
  return found;
}

/// `f(i)` for each i below `count`, unrolled: for a body so short that the loop would be a large part of it.
template <class F>
[[gnu::always_inline]] inline void for_each_unrolled(index_t count, const F& f) {
  index_t i = 0;
  for (; i + 4 <= count; i += 4) {
    f(i);
    f(i + 1);
    f(i + 2);
    f(i + 3);
  }
  for (; i < count; ++i) f(i);
}

/// The same, while it fetches as many items of some lists that are needed `later`.
template <class F, class... Items>
[[gnu::always_inline]] inline void for_each_fetching(index_t count, const F& f, const Items*... later) {
  index_t i = 0;
  for (; i + 8 <= count; i += 8) {
    (__builtin_prefetch(later + i), ...);
    for_each_unrolled(8, [&](index_t k) __attribute__((always_inline)) { f(i + k); });
  }
  for (; i < count; ++i) f(i);
}

}  // namespace meshax::detail
