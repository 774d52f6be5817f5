#pragma once

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/word.hpp>

namespace meshax::detail {

/// Always inlined, since GCC may drop a call to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_bytes(const void* first, index_t bytes) {
  constexpr index_t line = 64;
  constexpr index_t most = 16 * line;  // the hardware takes over from there
  const auto* start = static_cast<const char*>(first);
  bytes = lesser(bytes, most);
  for (index_t offset = 0; offset < bytes; offset += line) __builtin_prefetch(start + offset);
  if (bytes <= line || address_of(start) % line != 0) __builtin_prefetch(start + bytes - 1);
}

}  // namespace meshax::detail
