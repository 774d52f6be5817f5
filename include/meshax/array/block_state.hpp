#pragma once

// Blocks and their slices, free of types.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include <meshax/core/footprint.hpp>
#include <meshax/core/layout.hpp>
#include <meshax/runtime/body_notes.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/mesh.hpp>

namespace meshax::detail {

/// A dense array on one device.
struct block_state {
  std::shared_ptr<device_backend> backend;
  std::shared_ptr<const buffer> storage;  // null where the memory is the caller's, empty where it is DLPack's
  std::byte* data = nullptr;
  dims shape;
  std::size_t element_bytes = 0;
  mutable std::uint16_t mark = 0;  // its bit in body_notes::sealed, which other blocks may share

  bool owns_memory() const { return storage != nullptr && storage->data() != nullptr; }
  std::size_t bytes() const { return static_cast<std::size_t>(shape.product()) * element_bytes; }
  strided<std::byte> at(const box& part) const { return corner(data, shape, element_bytes, part); }
  strided<const std::byte> read_at(const box& part) const {
    return corner<const std::byte>(data, shape, element_bytes, part);
  }
};

/// Some of a block's elements, each at most once. It does not convert to a block_state, so that code for dense arrays
/// cannot take it by mistake.
struct strided_state {
  MESHAX_INLINE strided_state(block_state dense);

  std::shared_ptr<device_backend> backend;
  std::shared_ptr<const buffer> storage;
  std::byte* data;
  dims shape;
  dims strides;  // in bytes, and positive
  std::size_t element_bytes;
  std::uint16_t mark;
};

inline constexpr unsigned block_marks = 64;

template <class State>
void break_seal(const State& values) {
  this_body().sealed &= ~(note_bits{1} << values.mark);
}

template <class State>
void expose(const State& values) {
  break_seal(values);
  this_body().exposed |= note_bits{1} << values.mark;
}
inline bool is_exposed(const block_state& values) { return (this_body().exposed >> values.mark & 1) != 0; }

MESHAX_INLINE std::uint16_t fresh_mark();
MESHAX_INLINE block_state allocate_block(const std::shared_ptr<device_backend>& backend, const dims& shape,
                                         std::size_t element_bytes);
MESHAX_INLINE block_state clone(const block_state& from);

MESHAX_INLINE void require_on(const device_context& device, const block_state& values, std::string_view call);
MESHAX_INLINE void require_on(const device_context& device, const strided_state& values, std::string_view call);

inline bool overlap(const block_state& a, const block_state& b) {
  const std::less<> before;
  return a.bytes() != 0 && b.bytes() != 0 && before(a.data, b.data + b.bytes()) && before(b.data, a.data + a.bytes());
}

MESHAX_INLINE footprint footprint_of(const strided_state& values);

/// Exact, so slices that only interleave do not.
MESHAX_INLINE bool overlap(const strided_state& a, const strided_state& b);

/// Whether the elements lie as a block's do.
MESHAX_INLINE bool is_dense(const strided_state& values);

/// The same memory if that is dense, and otherwise a copy.
MESHAX_INLINE block_state packed(strided_state values);
// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): callers give a block's own state
inline const block_state& packed(const block_state& values) { return values; }

/// For two of one shape, which do not overlap.
MESHAX_INLINE void copy_elements(const strided_state& to, const strided_state& from);

// These take a caller's numbers, and check them.
MESHAX_INLINE strided_state sliced(strided_state values, int dimension, interval part);
MESHAX_INLINE strided_state indexed(strided_state values, int dimension, index_t index);
/// An empty `order` reverses the dimensions.
MESHAX_INLINE strided_state reordered(strided_state values, const dims& order);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/block_state.ipp>
#endif
