#pragma once

// Takes slabs of decoded bytes to their place: in the host's byte order, the wanted type and row-major order.

#include <cstddef>
#include <span>

#include <meshax/checkpoint/tiles.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>

namespace meshax::detail {

/// Takes the pieces of a box that has no host memory of its own, in no set order. Each lasts for the call.
using piece_sink = function_ref<void(const host_box&)>;

class slab_placer {
 public:
  /// Both must outlive it.
  slab_placer(const zarr_array& array, piece_sink pieces) : array_(&array), sink_(pieces) {}

  /// The most in one slab.
  MESHAX_INLINE index_t slab_elements() const;

  /// `get` supplies the slab's bytes as they are stored. What lies outside `to` is dropped.
  MESHAX_INLINE void place(const box& slab, function_ref<void(std::span<std::byte>)> get, const host_box& to);

  MESHAX_INLINE void fill(const box& chunk, const host_box& to);

 private:
  MESHAX_INLINE void deliver(const box& part, const strided<const std::byte>& from, const host_box& to);

  const zarr_array* array_;
  piece_sink sink_;
  host_scratch stored_;
  host_scratch converted_;
  host_scratch piece_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/slab_placer.ipp>
#endif
