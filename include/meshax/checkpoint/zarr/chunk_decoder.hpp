#pragma once

// Decodes one chunk as a stream, so that memory stays bounded whatever size the metadata claims.

#include <zstd.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/tiles.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>

namespace meshax::detail {

/// A range of a file's bytes.
struct stored_bytes {
  std::string_view where;
  function_ref<void(std::uint64_t, std::span<std::byte>)> read;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// Small enough to stay in the cache from the read, through the checksum, to the copy.
inline constexpr std::size_t decode_step_bytes = std::size_t{256} << 10;

class chunk_decoder {
 public:
  /// Copies what `chunk` and `to` have in common. If it throws, `to` may hold damaged data.
  MESHAX_INLINE void decode(const stored_bytes& from, const byte_codecs& codecs, const box& chunk, const host_box& to);

  /// Of the last chunk, if its codecs have one.
  std::uint32_t checksum() const { return checksum_; }

 private:
  struct free_context {
    void operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
  };

  MESHAX_INLINE void start(const stored_bytes& from, const byte_codecs& codecs, std::size_t decoded_bytes);

  void advance(std::size_t bytes) {
    left_.offset += bytes;
    left_.size -= bytes;
  }

  MESHAX_INLINE void get_stored(std::span<std::byte> to);

  /// Returns how many bytes came, which is fewer than asked for only at the end of the input.
  MESHAX_INLINE std::size_t decompress(std::span<std::byte> to);

  MESHAX_INLINE void get(std::span<std::byte> to);
  MESHAX_INLINE void finish();

  stored_bytes left_;
  byte_codecs codecs_;
  std::uint32_t checksum_ = 0;
  std::unique_ptr<ZSTD_DCtx, free_context> context_;
  ZSTD_inBuffer input_{};
  bool frame_ended_ = false;
  host_scratch compressed_;
  host_scratch slab_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/chunk_decoder.ipp>
#endif
