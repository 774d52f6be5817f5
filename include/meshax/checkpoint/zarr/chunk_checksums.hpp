#pragma once

// A chunk's own checksum says that it is intact, and not that it belongs where it lies. So an array lists the checksums
// of its chunks, and the manifest has the checksum of each list.

#include <cstdint>
#include <string>
#include <string_view>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/core/shape.hpp>

namespace meshax::detail {

/// As it is stored: 8 hexadecimal digits for each chunk, in the row-major order of the grid.
class chunk_checksums {
 public:
  static constexpr index_t digits = 8;

  explicit MESHAX_INLINE chunk_checksums(const dims& grid);
  MESHAX_INLINE chunk_checksums(const dims& grid, std::string text, std::string_view where);

  MESHAX_INLINE void set(const dims& position, std::uint32_t checksum);
  MESHAX_INLINE bool matches(const dims& position, std::uint32_t checksum) const;

  std::string_view text() const { return text_; }
  std::uint32_t checksum() const { return crc32c(text()); }

 private:
  static MESHAX_INLINE std::string digits_of(std::uint32_t checksum);
  MESHAX_INLINE index_t offset_of(const dims& position) const;

  dims grid_;
  std::string text_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/chunk_checksums.ipp>
#endif
