#pragma once

#include <meshax/embedding/records.hpp>

namespace meshax::detail {

record_layout record_layout::of(index_t width, std::size_t element_bytes, int state_rows) {
  constexpr index_t widest = index_t{1} << 24;
  require(width >= 1 && width <= widest, "make_embedding_table: the row width is ", width, "; it must be 1 to ",
          widest);
  const index_t row_bytes = width * static_cast<index_t>(element_bytes);
  const index_t offset = state_rows == 0 ? row_bytes : round_up(row_bytes, width % 4 == 0 ? 16 : 4);
  return {width, state_rows * width, offset, offset + state_rows * width * index_t{sizeof(float)}};
}

}  // namespace meshax::detail
