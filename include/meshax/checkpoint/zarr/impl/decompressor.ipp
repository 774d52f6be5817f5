#pragma once

#include <zstd.h>
#ifdef MESHAX_LINK_ZLIB
#include <zlib.h>
#endif
#ifdef MESHAX_LINK_BLOSC
#include <blosc.h>
#endif

#include <algorithm>

#include <meshax/checkpoint/tiles.hpp>
#include <meshax/checkpoint/zarr/decompressor.hpp>

namespace meshax::detail {

class zstd_decompressor final : public decompressor {
 public:
  zstd_decompressor() { require(context_ != nullptr, "out of host memory: cannot start zstd"); }
  ~zstd_decompressor() override { ZSTD_freeDCtx(context_); }

  void start(std::string_view /*where*/, std::uint64_t /*stored_bytes*/, std::size_t /*decoded_bytes*/) override {
    ZSTD_DCtx_reset(context_, ZSTD_reset_session_only);
  }

  bool step(std::string_view where, std::span<const std::byte>& in, std::span<std::byte>& out) override {
    ZSTD_inBuffer input{in.data(), in.size(), 0};
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_, &output, &input);
    if (ZSTD_isError(status) != 0) fail(where, " is damaged: zstd says: ", ZSTD_getErrorName(status));
    in = in.subspan(input.pos);
    out = out.subspan(output.pos);
    return status == 0;
  }

 private:
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

#ifdef MESHAX_LINK_ZLIB
class deflate_decompressor final : public decompressor {
 public:
  deflate_decompressor() {
    constexpr int either_framing = 32;
    require(inflateInit2(&stream_, MAX_WBITS + either_framing) == Z_OK, "out of host memory: cannot start zlib");
  }
  ~deflate_decompressor() override { inflateEnd(&stream_); }

  void start(std::string_view /*where*/, std::uint64_t /*stored_bytes*/, std::size_t /*decoded_bytes*/) override {
    inflateReset(&stream_);
  }

  bool step(std::string_view where, std::span<const std::byte>& in, std::span<std::byte>& out) override {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(in.data()));
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    require(status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR, where,
            " is damaged: zlib says: ", stream_.msg != nullptr ? stream_.msg : zError(status));
    in = in.last(stream_.avail_in);
    out = out.last(stream_.avail_out);
    if (status == Z_STREAM_END) inflateReset(&stream_);  // gzip allows another member.
    return status == Z_STREAM_END;
  }

 private:
  z_stream stream_{};
};
#endif

#ifdef MESHAX_LINK_BLOSC
/// c-blosc cannot stream, so this holds the whole chunk in both forms.
class blosc_decompressor final : public decompressor {
 public:
  void start(std::string_view where, std::uint64_t stored_bytes, std::size_t decoded_bytes) override {
    require(decoded_bytes <= BLOSC_MAX_BUFFERSIZE, where, ": a chunk of ", decoded_bytes,
            " bytes is over blosc's limit of ", BLOSC_MAX_BUFFERSIZE);
    require(stored_bytes >= BLOSC_MIN_HEADER_LENGTH, where, " is truncated: a chunk has only ", stored_bytes, " bytes");
    require(stored_bytes <= 2 * decoded_bytes + 4096, where, " is damaged: it has ", stored_bytes,
            " bytes for a chunk of ", decoded_bytes);
    whole_ = absent_ = {stored_.reserve(stored_bytes), stored_bytes};
    decoded_bytes_ = decoded_bytes;
  }

  bool step(std::string_view where, std::span<const std::byte>& in, std::span<std::byte>& out) override {
    if (!absent_.empty()) {
      pour(in, absent_);
      if (!absent_.empty()) return false;
      decode(where);
    }
    pour(left_, out);
    return left_.empty();
  }

 private:
  static void pour(std::span<const std::byte>& from, std::span<std::byte>& to) {
    const std::size_t bytes = std::min(from.size(), to.size());
    std::copy_n(from.data(), bytes, to.data());
    from = from.subspan(bytes);
    to = to.subspan(bytes);
  }

  void decode(std::string_view where) {
    std::size_t promised = 0;
    require(blosc_cbuffer_validate(whole_.data(), whole_.size(), &promised) == 0, where,
            " is damaged or truncated: its blosc header does not describe its ", whole_.size(), " bytes");
    require(promised == decoded_bytes_, where, " is damaged: a chunk has ", promised, " bytes instead of ",
            decoded_bytes_);
    std::byte* data = decoded_.reserve(promised);
    const int done = blosc_decompress_ctx(whole_.data(), data, promised, 1);
    constexpr int lacks_compressor = -5;
    if (done == lacks_compressor) {
      const char* library = blosc_cbuffer_complib(whole_.data());
      fail(where, " needs ", library != nullptr ? library : "a compressor", ", which this build of c-blosc lacks");
    }
    require(done == static_cast<int>(promised), where, " is damaged: c-blosc cannot decode it");
    left_ = {data, promised};
  }

  host_scratch stored_;
  host_scratch decoded_;
  std::span<std::byte> whole_;
  std::span<std::byte> absent_;
  std::span<const std::byte> left_;
  std::size_t decoded_bytes_ = 0;
};
#endif

std::unique_ptr<decompressor> make_decompressor(compression kind, std::string_view where) {
  if (kind == compression::zstd) return std::make_unique<zstd_decompressor>();
#ifdef MESHAX_LINK_ZLIB
  if (kind == compression::deflate) return std::make_unique<deflate_decompressor>();
#endif
#ifdef MESHAX_LINK_BLOSC
  if (kind == compression::blosc) return std::make_unique<blosc_decompressor>();
#endif
  const bool blosc = kind == compression::blosc;
  fail(where, " needs ", blosc ? "c-blosc" : "zlib",
       ", which this build lacks; install it (Debian: ", blosc ? "libblosc-dev" : "zlib1g-dev",
       ") and run CMake again, or compile with ", blosc ? "-DMESHAX_LINK_BLOSC -lblosc" : "-DMESHAX_LINK_ZLIB -lz");
}

}  // namespace meshax::detail
