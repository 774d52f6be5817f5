#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

#include <meshax/core/error.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

/// Keeps freed blocks for reuse, because fresh pages cost more to fault in than most results cost to compute. It never
/// keeps more than the most that was in use at once.
class memory_pool {
 public:
  memory_pool() { cached_.reserve(most_cached + 1); }
  memory_pool(const memory_pool&) = delete;
  memory_pool& operator=(const memory_pool&) = delete;
  ~memory_pool() { trim(0); }

  std::byte* allocate(std::size_t requested) {
    const std::size_t bytes = size_class(requested);
    const std::lock_guard lock(mutex_);
    std::byte* data = take_cached(bytes);
    if (data == nullptr) data = fresh(bytes);
    if (data == nullptr) {
      trim(0);
      data = fresh(bytes);
    }
    require(data != nullptr, "out of host memory: cannot allocate ", requested, " bytes");
    show_sanitizer(data, requested, bytes);
    live_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
    return data;
  }

  void deallocate(std::byte* data, std::size_t requested) noexcept {
    const std::size_t bytes = size_class(requested);
    const std::lock_guard lock(mutex_);
    live_bytes_ -= bytes;
    if (any_retired_ && blocks_.find(data)->second.retired) return;
    show_sanitizer(data, 0, bytes);
    cached_bytes_ += bytes;
    cached_.push_back({data, bytes});
    trim(peak_bytes_);
  }

  /// Whether `data` points into one of the pool's blocks.
  bool holds(const std::byte* data) {
    const std::lock_guard lock(mutex_);
    return block_around(data) != nullptr;
  }

  /// The block around `data` will never be reused or freed, because something that cannot be stopped may touch it.
  void retire(const std::byte* data) noexcept {
    const std::lock_guard lock(mutex_);
    if (block_info* block = block_around(data)) any_retired_ = block->retired = true;
  }

 private:
  static constexpr std::size_t most_cached = 256;
  static constexpr std::size_t huge_page = std::size_t{2} << 20;

  struct entry {
    std::byte* data;
    std::size_t bytes;
  };

  struct block_info {
    std::size_t bytes;
    bool retired = false;
  };

  block_info* block_around(const std::byte* data) {
    const auto after = blocks_.upper_bound(data);
    if (after == blocks_.begin()) return nullptr;
    auto& [start, block] = *std::prev(after);
    return std::less<>{}(data, start + block.bytes) ? &block : nullptr;
  }

  /// Otherwise AddressSanitizer would take cached blocks, and the slack of the others, for memory in use.
  static void show_sanitizer([[maybe_unused]] std::byte* data, [[maybe_unused]] std::size_t used,
                             [[maybe_unused]] std::size_t bytes) {
#ifdef ASAN_POISON_MEMORY_REGION
    ASAN_POISON_MEMORY_REGION(data + used, bytes - used);
    ASAN_UNPOISON_MEMORY_REGION(data, used);
#endif
  }

  /// Eight classes for each power of two, so that at most an eighth is wasted.
  static std::size_t size_class(std::size_t bytes) {
    const std::size_t step = std::max(allocation_alignment, std::bit_floor(bytes) / 8);
    return (bytes + step - 1) / step * step;
  }

  std::byte* fresh(std::size_t bytes) {
    void* data = nullptr;
    if (posix_memalign(&data, bytes >= huge_page ? huge_page : allocation_alignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
    // Random access to a large block is bound by TLB misses. It is only advice, so a refusal is no error.
    if (bytes >= huge_page) madvise(data, bytes, MADV_HUGEPAGE);
#endif
    blocks_.emplace(static_cast<std::byte*>(data), block_info{bytes});
    return static_cast<std::byte*>(data);
  }

  std::byte* take_cached(std::size_t bytes) {
    const auto found = std::find_if(cached_.rbegin(), cached_.rend(), [&](const entry& e) { return e.bytes == bytes; });
    if (found == cached_.rend()) return nullptr;
    std::byte* data = found->data;
    cached_.erase(std::next(found).base());
    cached_bytes_ -= bytes;
    return data;
  }

  /// Frees the oldest blocks.
  [[gnu::noinline]] void trim(std::size_t most_bytes) noexcept {
    auto kept = cached_.begin();
    for (; cached_bytes_ > most_bytes || cached_.end() - kept > std::ptrdiff_t{most_cached}; ++kept) {
      cached_bytes_ -= kept->bytes;
      blocks_.erase(kept->data);
      std::free(kept->data);
    }
    cached_.erase(cached_.begin(), kept);
  }

  std::mutex mutex_;
  std::vector<entry> cached_;                      // oldest first
  std::map<const std::byte*, block_info> blocks_;  // in use or cached
  bool any_retired_ = false;
  std::size_t cached_bytes_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

}  // namespace meshax::detail
