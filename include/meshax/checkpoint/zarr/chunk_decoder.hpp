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
  void decode(const stored_bytes& from, const byte_codecs& codecs, const box& chunk, const host_box& to) {
    start(from, codecs, byte_size(chunk.shape, to.element_bytes));
    for_each_slab(chunk, to.element_bytes, decode_step_bytes, [&](const box& slab) {
      const std::size_t bytes = byte_size(slab.shape, to.element_bytes);
      if (!codecs.zstd && !codecs.crc32c && intersect(slab, to.part).empty()) return advance(bytes);
      if (std::byte* run = to.run_of(slab)) return get({run, bytes});
      const host_box staged{slab, slab_.reserve(bytes), to.element_bytes};
      get({staged.data, bytes});
      to.copy_from(staged);
    });
    finish();
  }

 private:
  struct free_context {
    void operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
  };

  void start(const stored_bytes& from, const byte_codecs& codecs, std::size_t decoded_bytes) {
    left_ = from;
    codecs_ = codecs;
    checksum_ = 0;
    const std::size_t trailer = codecs.crc32c ? sizeof(checksum_) : 0;
    if (codecs.zstd) {
      require(from.size > trailer, from.where, " is truncated: a chunk has only ", from.size, " bytes");
      if (!context_) context_.reset(ZSTD_createDCtx());
      require(context_ != nullptr, "out of host memory: cannot start zstd");
      ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
      input_ = {};
      frame_ended_ = false;
    } else {
      require(from.size == decoded_bytes + trailer, from.where,
              from.size < decoded_bytes + trailer ? " is truncated" : " is damaged", ": a chunk has ", from.size,
              " bytes instead of ", decoded_bytes + trailer);
    }
    left_.size -= trailer;
  }

  void advance(std::size_t bytes) {
    left_.offset += bytes;
    left_.size -= bytes;
  }

  void get_stored(std::span<std::byte> to) {
    left_.read(left_.offset, to);
    advance(to.size());
    if (codecs_.crc32c) checksum_ = crc32c(to, checksum_);
  }

  /// Returns how many bytes came, which is fewer than asked for only at the end of the input.
  std::size_t decompress(std::span<std::byte> to) {
    ZSTD_outBuffer output{to.data(), to.size(), 0};
    while (output.pos < output.size) {
      if (input_.pos == input_.size && left_.size != 0) {
        const std::size_t bytes = std::min<std::uint64_t>(left_.size, decode_step_bytes);
        std::byte* data = compressed_.reserve(bytes);
        get_stored({data, bytes});
        input_ = {data, bytes, 0};
      }
      const bool drained = input_.pos == input_.size;
      if (drained && frame_ended_) break;
      const std::size_t before = output.pos;
      const std::size_t status = ZSTD_decompressStream(context_.get(), &output, &input_);
      if (ZSTD_isError(status) != 0) fail(left_.where, " is damaged: zstd says: ", ZSTD_getErrorName(status));
      frame_ended_ = status == 0;
      if (drained && output.pos == before) break;
    }
    return output.pos;
  }

  void get(std::span<std::byte> to) {
    if (!codecs_.zstd) return get_stored(to);
    require(decompress(to) == to.size(), left_.where, " is truncated: a chunk ends before its last element");
  }

  void finish() {
    if (codecs_.zstd) {
      std::byte extra{};
      require(decompress({&extra, 1}) == 0, left_.where, " is damaged: a chunk goes on after its last element");
      require(frame_ended_, left_.where, " is truncated: a zstd frame has no end");
    }
    if (!codecs_.crc32c) return;
    std::uint32_t expected = 0;
    left_.read(left_.offset, std::as_writable_bytes(std::span(&expected, 1)));
    require(checksum_ == expected, left_.where, " is damaged: its CRC-32C checksum does not match");
  }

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
