#pragma once

// Rows that lie in several blocks of memory, so that more can be added and none has to move.

#include <cstddef>

#include <cuda/std/bit>

#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

/// A block is a run of segments. There are 16 of them for each power of two, so a short list covers any number of rows,
/// and the last leaves at most a sixteenth unused.
MESHAX_HOST_DEVICE inline id_index segment_of(id_index row) {
  const auto low_bits = static_cast<id_index>(27 - ::cuda::std::countl_zero(row | 16U));
  return (low_bits << 4) + (row >> low_bits);
}

constexpr index_t segment_start(index_t segment) {
  return segment < 16 ? segment : (16 + segment % 16) << (segment / 16 - 1);
}

/// The bytes from where a row would be, if all followed the first, to where it is. `shifts` has that of each segment,
/// or is null if there is one block.
MESHAX_HOST_DEVICE inline index_t shift_of(const index_t* shifts, id_index row) {
  return shifts == nullptr ? 0 : shifts[segment_of(row)];
}

struct segmented_rows {
  std::byte* first = nullptr;
  index_t stride = 0;
  const index_t* shifts = nullptr;

  MESHAX_HOST_DEVICE std::byte* operator[](id_index row) const {
    return first + (row * stride + shift_of(shifts, row));
  }

  template <class T>
  MESHAX_HOST_DEVICE T& at(id_index row) const {
    return *reinterpret_cast<T*>((*this)[row]);
  }

  /// The same rows from one of their bytes on.
  segmented_rows from_byte(index_t offset) const { return {first + offset, stride, shifts}; }
};

}  // namespace meshax::detail
