#pragma once

// Host memory. Large blocks are mappings of their own, with huge pages, since random access to them is bound by TLB
// misses. In malloc's heap, that advice would outlast the block, and each byte touched there would take 2 MiB.

#include <cstddef>

#include <meshax/core/config.hpp>

namespace meshax::detail {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

/// Zeros, from the start of a huge page on.
MESHAX_INLINE std::byte* map_pages(std::size_t bytes);
MESHAX_INLINE void unmap_pages(std::byte* data, std::size_t bytes) noexcept;

/// Mapped if it fills a huge page, and otherwise from the heap.
MESHAX_INLINE std::byte* allocate_on_host(std::size_t bytes, std::size_t alignment);
MESHAX_INLINE void free_on_host(std::byte* data, std::size_t bytes) noexcept;

/// Before a block is freed: the heap may keep its addresses, but not its pages.
MESHAX_INLINE void drop_pages(std::byte* data, std::size_t bytes) noexcept;

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/core/impl/host_pages.ipp>
#endif
