#pragma once

#include <cstdlib>

#ifdef __linux__
#include <sys/mman.h>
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

}  // namespace meshax::detail
