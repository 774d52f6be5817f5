#pragma once

#include <meshax/checkpoint/zarr/chunk_decoder.hpp>

namespace meshax::detail {

void chunk_decoder::decode(const stored_bytes& from, const byte_codecs& codecs, const box& chunk, const host_box& to) {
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

void chunk_decoder::start(const stored_bytes& from, const byte_codecs& codecs, std::size_t decoded_bytes) {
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

void chunk_decoder::get_stored(std::span<std::byte> to) {
  left_.read(left_.offset, to);
  advance(to.size());
  if (codecs_.crc32c) checksum_ = crc32c(to, checksum_);
}

std::size_t chunk_decoder::decompress(std::span<std::byte> to) {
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

void chunk_decoder::get(std::span<std::byte> to) {
  if (!codecs_.zstd) return get_stored(to);
  require(decompress(to) == to.size(), left_.where, " is truncated: a chunk ends before its last element");
}

void chunk_decoder::finish() {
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

}  // namespace meshax::detail
