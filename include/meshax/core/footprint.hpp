#pragma once

// Whether strided arrays share memory. The answers are exact, so views that only interleave, such as the even and the
// odd columns of a matrix, do not.

#include <cstdint>

#include <meshax/core/shape.hpp>

namespace meshax::detail {

/// The memory of a slice, or of a map's argument.
struct footprint {
  std::uintptr_t first = 0;
  index_t element_bytes = 0;  // zero if it has no memory
  dims extents;
  dims strides;  // in bytes
  bool dense = false;
  bool written = false;
  unsigned mapped = 0;      // a bit for each mapped dimension
  std::uint64_t steps = 0;  // a hash of each level's stride
};

MESHAX_INLINE bool overlap(const footprint& a, const footprint& b);

/// Whether one element of the batch has memory in `a` that another has in `b`. Both have the same `first` and `steps`.
MESHAX_INLINE bool elements_meet(const footprint& a, const footprint& b);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/core/impl/footprint.ipp>
#endif
