#pragma once

// Decodes one chunk as a stream, so that memory stays bounded whatever size the metadata claims.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/zarr/decompressor.hpp>
#include <meshax/checkpoint/zarr/slab_placer.hpp>

namespace meshax::detail {

/// A range of a file's bytes.
struct stored_bytes {
  std::string_view where;
  function_ref<void(std::uint64_t, std::span<std::byte>)> read;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

class chunk_decoder {
 public:
  explicit chunk_decoder(const zarr_array& array) : codecs_(array.codecs), element_bytes_(array.stored_type().bytes) {}

  /// Places what `chunk` and `to` have in common. If it throws, `to` may hold damaged data.
  MESHAX_INLINE void decode(const stored_bytes& from, const box& chunk, slab_placer& placer, const host_box& to);

  /// The same in steps, for a chunk that is not seekable. The parts must follow each other in its file, and fill it.
  MESHAX_INLINE void start(const stored_bytes& from, const box& chunk);
  MESHAX_INLINE void advance(const box& part, slab_placer& placer, const host_box& to);
  MESHAX_INLINE void finish();

  /// Of the last chunk, if its codecs have one.
  std::uint32_t checksum() const { return checksum_; }

 private:
  /// For a chunk that is stored as it is: reads the bytes that `to` needs, and the short gaps between them.
  MESHAX_INLINE void pick(const box& chunk, slab_placer& placer, const host_box& to) const;

  MESHAX_INLINE void get_stored(std::span<std::byte> to);

  /// Returns how many bytes came, which is fewer than asked for only at the end of the input.
  MESHAX_INLINE std::size_t decompress(std::span<std::byte> to);

  MESHAX_INLINE void get(std::span<std::byte> to);

  byte_codecs codecs_;
  std::size_t element_bytes_;
  stored_bytes left_;
  std::uint32_t checksum_ = 0;
  std::unique_ptr<decompressor> decompressor_;
  std::span<const std::byte> input_;
  bool ended_ = false;
  host_scratch compressed_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/chunk_decoder.ipp>
#endif
