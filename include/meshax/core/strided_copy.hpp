#pragma once

#include <cstddef>
#include <cstring>

#include <meshax/core/shape.hpp>

namespace meshax::detail {

/// The address of a box's corner and the strides, in bytes, of the array around it.
template <class Byte>
struct strided {
  Byte* data;
  dims strides;
};

template <class Byte>
strided<Byte> corner(strided<Byte> array, const box& part) {
  if (part.empty()) return array;
  for (int d = 0; d < part.start.rank; ++d) array.data += part.start[d] * array.strides[d];
  return array;
}

/// The corner of `part` in a dense array.
template <class Byte>
strided<Byte> corner(Byte* data, const dims& shape, std::size_t element_bytes, const box& part) {
  return corner(strided<Byte>{data, dense_strides(shape, element_bytes)}, part);
}

/// A copy of a box, reduced to as few dimensions of contiguous runs as its strides allow.
struct strided_copy {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  index_t run_bytes = 0;
  dims counts;  // innermost first, as are the strides
  dims to_strides;
  dims from_strides;

  bool contiguous() const { return counts.rank == 0; }
};

MESHAX_INLINE strided_copy plan_copy(const strided<std::byte>& to, const strided<const std::byte>& from,
                                     const dims& shape, std::size_t element_bytes);

/// Whether the copy is a transposition of matrices that are worth cutting into tiles. If so, it reorders the
/// dimensions: the target's runs are adjacent along the first, and the source's along the second.
MESHAX_INLINE bool arrange_for_tiles(strided_copy& copy);

/// A nonzero `Bytes` fixes the length of a run, which turns its memcpy into one move.
template <std::size_t Bytes>
void copy_runs(const strided_copy& copy, int d, std::byte* to, const std::byte* from) {
  const index_t count = copy.counts[d];
  const index_t to_stride = copy.to_strides[d];
  const index_t from_stride = copy.from_strides[d];
  const std::size_t bytes = Bytes != 0 ? Bytes : static_cast<std::size_t>(copy.run_bytes);
  if (d == 0) {
    for (index_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, bytes);
  } else {
    for (index_t i = 0; i < count; ++i) copy_runs<Bytes>(copy, d - 1, to + i * to_stride, from + i * from_stride);
  }
}

MESHAX_INLINE void copy_on_host(const strided_copy& copy);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/core/impl/strided_copy.ipp>
#endif
