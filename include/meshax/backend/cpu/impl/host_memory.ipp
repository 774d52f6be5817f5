#pragma once

#include <cstdlib>
#include <memory>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <meshax/backend/cpu/host_memory.hpp>

namespace meshax::detail {

std::byte* system_memory::allocate(std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  void* data = nullptr;
  require(posix_memalign(&data, bytes >= huge_page ? huge_page : allocation_alignment, bytes) == 0,
          "out of host memory: cannot allocate ", bytes, " bytes");
#ifdef MADV_HUGEPAGE
  // Random access to a large block is bound by TLB misses. It is only advice, so a refusal is no error.
  if (bytes >= huge_page) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(data);
}

void system_memory::deallocate(std::byte* data, std::size_t /*bytes*/) noexcept { std::free(data); }

void system_memory::drop_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] std::size_t bytes) noexcept {
#ifdef __linux__
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* first = data;
  if (std::align(page, page, first, bytes) != nullptr) madvise(first, bytes / page * page, MADV_DONTNEED);
#endif
}

}  // namespace meshax::detail
