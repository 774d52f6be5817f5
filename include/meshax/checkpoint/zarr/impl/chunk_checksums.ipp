#pragma once

#include <utility>

#include <meshax/checkpoint/zarr/chunk_checksums.hpp>
#include <meshax/core/error.hpp>

namespace meshax::detail {

chunk_checksums::chunk_checksums(const dims& grid) : grid_(grid), text_(grid.product() * digits, '0') {}

chunk_checksums::chunk_checksums(const dims& grid, std::string text, std::string_view where)
    : grid_(grid), text_(std::move(text)) {
  require(std::ssize(text_) == grid.product() * digits, where, " is damaged: it has ", text_.size(),
          " digits of checksums for ", grid.product(), " chunks");
}

void chunk_checksums::set(const dims& position, std::uint32_t checksum) {
  digits_of(checksum).copy(&text_[offset_of(position)], digits);
}

bool chunk_checksums::matches(const dims& position, std::uint32_t checksum) const {
  return text().substr(offset_of(position), digits) == digits_of(checksum);
}

std::string chunk_checksums::digits_of(std::uint32_t checksum) {
  std::string text(digits, '0');
  for (index_t i = digits - 1; i >= 0; --i, checksum >>= 4) text[i] = "0123456789abcdef"[checksum & 15];
  return text;
}

index_t chunk_checksums::offset_of(const dims& position) const {
  index_t chunk = 0;
  for (int d = 0; d < grid_.rank; ++d) chunk = chunk * grid_[d] + position[d];
  return chunk * digits;
}

}  // namespace meshax::detail
