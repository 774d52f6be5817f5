#pragma once

#include <cstdlib>

#include <meshax/backend/cpu/memory_pool.hpp>

namespace meshax::detail {

std::byte* memory_pool::allocate(std::size_t requested) {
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

void memory_pool::deallocate(std::byte* data, std::size_t requested) noexcept {
  const std::size_t bytes = size_class(requested);
  const std::lock_guard lock(mutex_);
  live_bytes_ -= bytes;
  if (any_retired_ && blocks_.find(data)->second.retired) return;
  show_sanitizer(data, 0, bytes);
  cached_bytes_ += bytes;
  cached_.push_back({data, bytes});
  trim(peak_bytes_);
}

bool memory_pool::holds(const std::byte* data) {
  const std::lock_guard lock(mutex_);
  return block_around(data) != nullptr;
}

void memory_pool::retire(const std::byte* data) noexcept {
  const std::lock_guard lock(mutex_);
  if (block_info* block = block_around(data)) any_retired_ = block->retired = true;
}

memory_pool::block_info* memory_pool::block_around(const std::byte* data) {
  const auto after = blocks_.upper_bound(data);
  if (after == blocks_.begin()) return nullptr;
  auto& [start, block] = *std::prev(after);
  return std::less<>{}(data, start + block.bytes) ? &block : nullptr;
}

std::byte* memory_pool::fresh(std::size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, bytes >= huge_page ? huge_page : allocation_alignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  // Random access to a large block is bound by TLB misses. It is only advice, so a refusal is no error.
  if (bytes >= huge_page) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  blocks_.emplace(static_cast<std::byte*>(data), block_info{bytes});
  return static_cast<std::byte*>(data);
}

std::byte* memory_pool::take_cached(std::size_t bytes) {
  const auto found = std::find_if(cached_.rbegin(), cached_.rend(), [&](const entry& e) { return e.bytes == bytes; });
  if (found == cached_.rend()) return nullptr;
  std::byte* data = found->data;
  cached_.erase(std::next(found).base());
  cached_bytes_ -= bytes;
  return data;
}

[[gnu::noinline]] MESHAX_INLINE void memory_pool::trim(std::size_t most_bytes) noexcept {
  auto kept = cached_.begin();
  for (; cached_bytes_ > most_bytes || cached_.end() - kept > std::ptrdiff_t{most_cached}; ++kept) {
    cached_bytes_ -= kept->bytes;
    blocks_.erase(kept->data);
    std::free(kept->data);
  }
  cached_.erase(cached_.begin(), kept);
}

}  // namespace meshax::detail
