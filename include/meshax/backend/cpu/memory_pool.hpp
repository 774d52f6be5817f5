#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

#include <meshax/backend/cpu/host_memory.hpp>
#include <meshax/core/error.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

/// A CPU device's blocks. It keeps those of the system for reuse, because fresh pages cost more to fault in than most
/// results cost to compute, but never more than the most that was in use at once. A caller's go back at once.
class memory_pool {
 public:
  /// `callers` is null for the system's memory.
  explicit MESHAX_INLINE memory_pool(std::unique_ptr<host_memory> callers);
  memory_pool(const memory_pool&) = delete;
  memory_pool& operator=(const memory_pool&) = delete;
  MESHAX_INLINE ~memory_pool();

  MESHAX_INLINE std::byte* allocate(std::size_t requested);
  MESHAX_INLINE void deallocate(std::byte* data, std::size_t requested) noexcept;

  /// A large block of these is not rounded up to a class, and its pages go back to the system with it.
  MESHAX_INLINE std::byte* allocate_lasting(std::size_t requested);
  MESHAX_INLINE void deallocate_lasting(std::byte* data, std::size_t requested) noexcept;

  MESHAX_INLINE void release_unused();

  /// Whether `data` points into one of the pool's blocks.
  MESHAX_INLINE bool holds(const std::byte* data);

  /// The block around `data` will never be reused or freed, because something that cannot be stopped may touch it.
  MESHAX_INLINE void retire(const std::byte* data) noexcept;

 private:
  static constexpr std::size_t most_cached = 256;

  struct entry {
    std::byte* data;
    std::size_t bytes;
  };

  struct block_info {
    std::size_t bytes;
    bool retired = false;
  };

  MESHAX_INLINE block_info* block_around(const std::byte* data);

  /// Otherwise AddressSanitizer would take cached blocks, and the slack of the others, for memory in use.
  static void show_sanitizer([[maybe_unused]] std::byte* data, [[maybe_unused]] std::size_t used,
                             [[maybe_unused]] std::size_t bytes) {
#ifdef ASAN_POISON_MEMORY_REGION
    ASAN_POISON_MEMORY_REGION(data + used, bytes - used);
    ASAN_UNPOISON_MEMORY_REGION(data, used);
#endif
  }

  /// Eight classes for each power of two, so that at most an eighth is wasted. A caller's resource is asked for a
  /// multiple of the alignment, without which libstdc++'s pools do not keep to it.
  std::size_t size_class(std::size_t bytes) const {
    const std::size_t step = std::max(allocation_alignment, caches_ ? std::bit_floor(bytes) / 8 : 0);
    return (bytes + step - 1) / step * step;
  }

  bool bypasses_cache(std::size_t lasting_bytes) const { return caches_ && lasting_bytes >= std::size_t{64} << 10; }

  MESHAX_INLINE std::byte* fresh(std::size_t bytes);
  MESHAX_INLINE std::byte* take_cached(std::size_t bytes);

  MESHAX_INLINE void give_back(std::byte* data, std::size_t bytes) noexcept;

  /// Frees the oldest blocks.
  [[gnu::cold]] MESHAX_INLINE void trim(std::size_t most_bytes) noexcept;

  bool caches_;
  std::unique_ptr<host_memory> source_;
  std::mutex mutex_;
  std::vector<entry> cached_;                      // oldest first
  std::map<const std::byte*, block_info> blocks_;  // in use or cached
  bool any_retired_ = false;
  std::size_t cached_bytes_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/cpu/impl/memory_pool.ipp>
#endif
