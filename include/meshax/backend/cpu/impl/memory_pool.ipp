#pragma once

#include <tuple>
#include <utility>

#include <meshax/backend/cpu/memory_pool.hpp>

namespace meshax::detail {

memory_pool::memory_pool(std::unique_ptr<host_memory> callers) : caches_(!callers), source_(std::move(callers)) {
  if (!caches_) return;
  source_ = std::make_unique<system_memory>();
  cached_.reserve(most_cached + 1);
}

memory_pool::~memory_pool() {
  trim(0);
  // A resource may free its blocks as it goes, even those that are retired.
  if (any_retired_ && !caches_) std::ignore = source_.release();
}

std::byte* memory_pool::allocate(std::size_t requested) {
  const std::size_t bytes = size_class(requested);
  const std::lock_guard lock(mutex_);
  std::byte* data = take_cached(bytes);
  if (data == nullptr) data = fresh(bytes);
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
  if (!caches_) return give_back(data, bytes);
  show_sanitizer(data, 0, bytes);
  cached_bytes_ += bytes;
  cached_.push_back({data, bytes});
  trim(peak_bytes_);
}

std::byte* memory_pool::allocate_lasting(std::size_t requested) {
  if (!bypasses_cache(requested)) return allocate(requested);
  const std::lock_guard lock(mutex_);
  return fresh(requested);
}

void memory_pool::deallocate_lasting(std::byte* data, std::size_t requested) noexcept {
  if (!bypasses_cache(requested)) return deallocate(data, requested);
  const std::lock_guard lock(mutex_);
  if (any_retired_ && blocks_.find(data)->second.retired) return;
  drop_pages(data, requested);
  give_back(data, requested);
}

void memory_pool::release_unused() {
  const std::lock_guard lock(mutex_);
  trim(0);
  peak_bytes_ = live_bytes_;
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
  std::byte* data = nullptr;
  try {
    data = source_->allocate(bytes);
  } catch (const error&) {
    if (cached_.empty()) throw;
    trim(0);
    data = source_->allocate(bytes);
  }
  blocks_.emplace(data, block_info{bytes});
  return data;
}

void memory_pool::give_back(std::byte* data, std::size_t bytes) noexcept {
  blocks_.erase(data);
  show_sanitizer(data, bytes, bytes);  // The next owner of a mapping's addresses would find them poisoned.
  source_->deallocate(data, bytes);
}

std::byte* memory_pool::take_cached(std::size_t bytes) {
  const auto found = std::find_if(cached_.rbegin(), cached_.rend(), [&](const entry& e) { return e.bytes == bytes; });
  if (found == cached_.rend()) return nullptr;
  std::byte* data = found->data;
  cached_.erase(std::next(found).base());
  cached_bytes_ -= bytes;
  return data;
}

void memory_pool::trim(std::size_t most_bytes) noexcept {
  auto kept = cached_.begin();
  for (; cached_bytes_ > most_bytes || cached_.end() - kept > std::ptrdiff_t{most_cached}; ++kept) {
    cached_bytes_ -= kept->bytes;
    give_back(kept->data, kept->bytes);
  }
  cached_.erase(cached_.begin(), kept);
}

}  // namespace meshax::detail
