#pragma once

// zstd, zlib and c-blosc behind one interface. The last two are used where MESHAX_LINK_ZLIB and MESHAX_LINK_BLOSC say
// that the program is linked to them.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include <meshax/checkpoint/zarr/codec_list.hpp>

namespace meshax::detail {

/// Small enough to stay in the cache from the read, through the checksum, to the copy.
inline constexpr std::size_t decode_step_bytes = std::size_t{256} << 10;

/// Serves one chunk after another. `where` names the chunk in messages.
class decompressor {
 public:
  decompressor() = default;
  decompressor(const decompressor&) = delete;
  decompressor& operator=(const decompressor&) = delete;
  virtual ~decompressor() = default;

  virtual void start(std::string_view where, std::uint64_t stored_bytes, std::size_t decoded_bytes) = 0;

  /// Drops what it has read from the front of `in`, and what it has filled from `out`. Says whether the input may end
  /// here, with nothing left to give.
  virtual bool step(std::string_view where, std::span<const std::byte>& in, std::span<std::byte>& out) = 0;
};

/// Throws if this build lacks the library.
MESHAX_INLINE std::unique_ptr<decompressor> make_decompressor(compression kind, std::string_view where);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/decompressor.ipp>
#endif
