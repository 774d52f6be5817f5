#pragma once

#include <meshax/embedding/records.hpp>

namespace meshax::detail {

record_layout record_layout::of(index_t width, std::size_t element_bytes, index_t state_width) {
  constexpr index_t widest = index_t{1} << 24;
  require(width >= 1 && width <= widest, "make_embedding_table: the row width is ", width, "; it must be 1 to ",
          widest);
  const index_t row_bytes = width * static_cast<index_t>(element_bytes);
  if (state_width == 0) return {width, 0, row_bytes, row_bytes};
  const index_t alignment = width % 4 == 0 ? 16 : 4;
  const index_t offset = round_up(row_bytes, alignment);
  return {width, state_width, offset, round_up(offset + state_width * index_t{sizeof(float)}, alignment)};
}

}  // namespace meshax::detail
