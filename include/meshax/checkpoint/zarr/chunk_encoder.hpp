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
  explicit chunk_encoder(int zstd_level) {
    if (zstd_level == 0) return;
    context_.reset(ZSTD_createCCtx());
    require(context_ != nullptr, "out of host memory: cannot start zstd");
    checked(ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, zstd_level));
  }

  void start(std::size_t bytes) {
    checksum_ = 0;
    // Some readers need the size in the frame's header.
    if (context_) checked(ZSTD_CCtx_setPledgedSrcSize(context_.get(), bytes));
  }

  void put(file& to, std::span<const std::byte> bytes) {
    if (context_) return compress(to, bytes, ZSTD_e_continue);
    store(to, bytes);
  }

  void finish(file& to) {
    if (context_) compress(to, {}, ZSTD_e_end);
    to.append(std::as_bytes(std::span(&checksum_, 1)));
    to.start_writeback();
  }

 private:
  /// Small enough to stay in the cache from the checksum to the write.
  static constexpr std::size_t step_bytes = std::size_t{512} << 10;
  static constexpr std::size_t writeback_bytes = std::size_t{2} << 20;

  struct free_context {
    void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
  };

  static std::size_t checked(std::size_t status) {
    if (ZSTD_isError(status) != 0) fail("zstd cannot compress a chunk: ", ZSTD_getErrorName(status));
    return status;
  }

  void store(file& to, std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const std::span<const std::byte> step = bytes.first(std::min(bytes.size(), step_bytes));
      checksum_ = crc32c(step, checksum_);
      to.append(step);
      if (to.size() % writeback_bytes < step.size()) to.start_writeback();
      bytes = bytes.subspan(step.size());
    }
  }

  void compress(file& to, std::span<const std::byte> bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    std::byte* data = compressed_.reserve(step_bytes);
    for (bool more = true; more;) {
      ZSTD_outBuffer output{data, step_bytes, 0};
      const std::size_t unflushed = checked(ZSTD_compressStream2(context_.get(), &output, &input, directive));
      store(to, {data, output.pos});
      more = directive == ZSTD_e_end ? unflushed != 0 : input.pos < input.size;
    }
  }

  std::unique_ptr<ZSTD_CCtx, free_context> context_;
  std::uint32_t checksum_ = 0;
  host_scratch compressed_;
};

}  // namespace meshax::detail
