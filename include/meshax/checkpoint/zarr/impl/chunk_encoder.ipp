#pragma once

#include <meshax/checkpoint/zarr/chunk_encoder.hpp>

namespace meshax::detail {

chunk_encoder::chunk_encoder(int zstd_level) {
  if (zstd_level == 0) return;
  context_.reset(ZSTD_createCCtx());
  require(context_ != nullptr, "out of host memory: cannot start zstd");
  checked(ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, zstd_level));
}

void chunk_encoder::finish(file& to) {
  if (context_) compress(to, {}, ZSTD_e_end);
  to.append(std::as_bytes(std::span(&checksum_, 1)));
  to.start_writeback();
}

std::size_t chunk_encoder::checked(std::size_t status) {
  if (ZSTD_isError(status) != 0) fail("zstd cannot compress a chunk: ", ZSTD_getErrorName(status));
  return status;
}

void chunk_encoder::store(file& to, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::span<const std::byte> step = bytes.first(std::min(bytes.size(), step_bytes));
    checksum_ = crc32c(step, checksum_);
    to.append(step);
    if (to.size() % writeback_bytes < step.size()) to.start_writeback();
    bytes = bytes.subspan(step.size());
  }
}

void chunk_encoder::compress(file& to, std::span<const std::byte> bytes, ZSTD_EndDirective directive) {
  ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
  std::byte* data = compressed_.reserve(step_bytes);
  for (bool more = true; more;) {
    ZSTD_outBuffer output{data, step_bytes, 0};
    const std::size_t unflushed = checked(ZSTD_compressStream2(context_.get(), &output, &input, directive));
    store(to, {data, output.pos});
    more = directive == ZSTD_e_end ? unflushed != 0 : input.pos < input.size;
  }
}

}  // namespace meshax::detail
