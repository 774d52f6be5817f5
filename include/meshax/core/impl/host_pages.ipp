#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <memory>

#include <meshax/core/error.hpp>
#include <meshax/core/host_pages.hpp>

namespace meshax::detail {

inline std::size_t small_page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

inline void require_allocated(bool allocated, std::size_t bytes) {
  require(allocated, "out of host memory: cannot allocate ", bytes, " bytes");
}

std::byte* map_pages(std::size_t bytes) {
  require_allocated(bytes <= PTRDIFF_MAX, bytes);
  const std::size_t kept = (bytes + small_page_bytes() - 1) / small_page_bytes() * small_page_bytes();
  void* room = ::mmap(nullptr, kept + huge_page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require_allocated(room != MAP_FAILED, bytes);
  // Linux maps downwards, so the last start that fits lets equal blocks join into one mapping, of which it allows few.
  const std::size_t after = reinterpret_cast<std::uintptr_t>(room) % huge_page_bytes;
  std::byte* data = static_cast<std::byte*>(room) + (huge_page_bytes - after);
  ::munmap(room, huge_page_bytes - after);
  if (after != 0) ::munmap(data + kept, after);
  ::madvise(data, kept, MADV_HUGEPAGE);  // It is only advice, so a refusal is no error.
  return data;
}

void unmap_pages(std::byte* data, std::size_t bytes) noexcept { ::munmap(data, bytes); }

std::byte* allocate_on_host(std::size_t bytes, std::size_t alignment) {
  if (bytes >= huge_page_bytes) return map_pages(bytes);
  void* data = nullptr;
  require_allocated(posix_memalign(&data, alignment, bytes == 0 ? 1 : bytes) == 0, bytes);
  return static_cast<std::byte*>(data);
}

void free_on_host(std::byte* data, std::size_t bytes) noexcept {
  bytes >= huge_page_bytes ? unmap_pages(data, bytes) : std::free(data);
}

void drop_pages(std::byte* data, std::size_t bytes) noexcept {
  void* first = data;
  if (std::align(small_page_bytes(), small_page_bytes(), first, bytes) != nullptr)
    ::madvise(first, bytes / small_page_bytes() * small_page_bytes(), MADV_DONTNEED);
}

}  // namespace meshax::detail
