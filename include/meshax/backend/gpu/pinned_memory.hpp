#pragma once

#include <cstddef>
#include <memory>

#include <meshax/core/config.hpp>

namespace meshax::detail {

struct pinned_deleter {
  MESHAX_INLINE void operator()(std::byte* data) const;
};

/// Host memory that GPUs can address. Allocating and freeing it may wait for all the work of the process.
using pinned_memory = std::unique_ptr<std::byte, pinned_deleter>;

MESHAX_INLINE pinned_memory allocate_pinned(std::size_t bytes);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/pinned_memory.ipp>
#endif
