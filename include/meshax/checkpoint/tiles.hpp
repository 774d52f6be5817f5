#pragma once

// Walks over the chunks of an array and over the bytes of a chunk, and holds parts of an array in host memory.

#include <cstddef>
#include <memory>

#include <meshax/core/function_ref.hpp>
#include <meshax/core/host_pages.hpp>
#include <meshax/core/strided_copy.hpp>

namespace meshax::detail {

/// Calls `visit(position, tile)` for each tile of a regular grid that meets `region`, in row-major order.
MESHAX_INLINE void for_each_tile(const box& region, const dims& tile_shape,
                                 function_ref<void(const dims&, const box&)> visit);

/// Cuts a chunk into boxes of at most `most_bytes`, or of one element, whose bytes follow each other in its file.
MESHAX_INLINE void for_each_slab(const box& chunk, std::size_t element_bytes, std::size_t most_bytes,
                                 function_ref<void(const box&)> visit);

struct free_bytes {
  std::size_t bytes = 0;

  void operator()(std::byte* data) const { free_on_host(data, bytes); }
};
using host_bytes = std::unique_ptr<std::byte[], free_bytes>;

inline host_bytes allocate_host(std::size_t bytes) { return {allocate_on_host(bytes, 64), free_bytes{bytes}}; }

/// Host memory that grows on demand, and then loses its contents.
class host_scratch {
 public:
  MESHAX_INLINE std::byte* reserve(std::size_t bytes);

 private:
  host_bytes data_;
  std::size_t bytes_ = 0;
};

/// A box of an array, dense in host memory that someone else owns.
struct host_box {
  box part;
  std::byte* data = nullptr;
  std::size_t element_bytes = 0;

  strided<std::byte> at(const box& inner) const {
    return corner(data, part.shape, element_bytes, relative_to(inner, part));
  }

  /// The address of `inner` if it lies within this box as one run of bytes, or else null.
  MESHAX_INLINE std::byte* run_of(const box& inner) const;

  /// Copies the elements that both boxes hold.
  MESHAX_INLINE void copy_from(const host_box& other) const;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/tiles.ipp>
#endif
