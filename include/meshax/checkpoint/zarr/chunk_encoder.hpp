#pragma once

#include <zstd.h>

#include <cstdint>
#include <memory>
#include <span>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/file.hpp>
#include <meshax/checkpoint/tiles.hpp>

namespace meshax::detail {

/// Writes chunks as streams, one after the other: `start`, `put` until all bytes are in, `finish`.
class chunk_encoder {
 public:
  /// Level 0 stores the bytes as they are.
  explicit MESHAX_INLINE chunk_encoder(int zstd_level);

  void start(std::size_t bytes) {
    checksum_ = 0;
    // Some readers need the size in the frame's header.
    if (context_) checked(ZSTD_CCtx_setPledgedSrcSize(context_.get(), bytes));
  }

  void put(file& to, std::span<const std::byte> bytes) {
    if (context_) return compress(to, bytes, ZSTD_e_continue);
    store(to, bytes);
  }

  MESHAX_INLINE void finish(file& to);

  /// Of the chunk that was last finished.
  std::uint32_t checksum() const { return checksum_; }

 private:
  /// Small enough to stay in the cache from the checksum to the write.
  static constexpr std::size_t step_bytes = std::size_t{512} << 10;
  static constexpr std::size_t writeback_bytes = std::size_t{2} << 20;

  struct free_context {
    void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
  };

  static MESHAX_INLINE std::size_t checked(std::size_t status);
  MESHAX_INLINE void store(file& to, std::span<const std::byte> bytes);
  MESHAX_INLINE void compress(file& to, std::span<const std::byte> bytes, ZSTD_EndDirective directive);

  std::unique_ptr<ZSTD_CCtx, free_context> context_;
  std::uint32_t checksum_ = 0;
  host_scratch compressed_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/chunk_encoder.ipp>
#endif
