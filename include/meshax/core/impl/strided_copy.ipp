#pragma once

#include <utility>

#include <meshax/core/strided_copy.hpp>

namespace meshax::detail {

strided_copy plan_copy(const strided<std::byte>& to, const strided<const std::byte>& from, const dims& shape,
                       std::size_t element_bytes) {
  strided_copy copy{to.data, from.data, 0, {}, {}, {}};
  if (shape.product() == 0) return copy;
  copy.run_bytes = static_cast<index_t>(element_bytes);
  for (int d = shape.rank - 1; d >= 0; --d) {
    if (shape[d] == 1) continue;
    const int last = copy.counts.rank - 1;
    if (last < 0 && to.strides[d] == copy.run_bytes && from.strides[d] == copy.run_bytes) {
      copy.run_bytes *= shape[d];
    } else if (last >= 0 && to.strides[d] == copy.to_strides[last] * copy.counts[last] &&
               from.strides[d] == copy.from_strides[last] * copy.counts[last]) {
      copy.counts[last] *= shape[d];
    } else {
      copy.counts[copy.counts.rank++] = shape[d];
      copy.to_strides[copy.to_strides.rank++] = to.strides[d];
      copy.from_strides[copy.from_strides.rank++] = from.strides[d];
    }
  }
  return copy;
}

bool arrange_for_tiles(strided_copy& copy) {
  constexpr index_t least_side = 16;
  if (copy.contiguous() || copy.to_strides[0] != copy.run_bytes || copy.counts[0] < least_side) return false;
  for (int d = 1; d < copy.counts.rank; ++d) {
    if (copy.from_strides[d] != copy.run_bytes || copy.counts[d] < least_side) continue;
    for (dims* each : {&copy.counts, &copy.to_strides, &copy.from_strides}) std::swap(each->at[1], each->at[d]);
    return true;
  }
  return false;
}

inline void copy_dimension(const strided_copy& copy, int d, std::byte* to, const std::byte* from) {
  switch (copy.run_bytes) {
    case 2:
      return copy_runs<2>(copy, d, to, from);
    case 4:
      return copy_runs<4>(copy, d, to, from);
    case 8:
      return copy_runs<8>(copy, d, to, from);
    case 16:
      return copy_runs<16>(copy, d, to, from);
    default:
      return copy_runs<0>(copy, d, to, from);
  }
}

/// Each line of the source is then used up while it is in the cache.
inline void copy_in_tiles(const strided_copy& copy, int d, std::byte* to, const std::byte* from) {
  if (d > 1) {
    for (index_t i = 0; i < copy.counts[d]; ++i)
      copy_in_tiles(copy, d - 1, to + i * copy.to_strides[d], from + i * copy.from_strides[d]);
    return;
  }
  constexpr index_t side = 128;
  strided_copy tile = copy;
  for (index_t j = 0; j < copy.counts[1]; j += side) {
    for (index_t i = 0; i < copy.counts[0]; i += side) {
      tile.counts[0] = lesser(side, copy.counts[0] - i);
      tile.counts[1] = lesser(side, copy.counts[1] - j);
      copy_dimension(tile, 1, to + i * copy.to_strides[0] + j * copy.to_strides[1],
                     from + i * copy.from_strides[0] + j * copy.from_strides[1]);
    }
  }
}

void copy_on_host(const strided_copy& copy) {
  if (copy.run_bytes == 0) return;
  const int outer = copy.counts.rank - 1;
  if (copy.contiguous()) {
    std::memcpy(copy.to, copy.from, static_cast<std::size_t>(copy.run_bytes));
  } else if (strided_copy tiles = copy; copy.run_bytes <= 16 && arrange_for_tiles(tiles)) {
    copy_in_tiles(tiles, outer, copy.to, copy.from);
  } else {
    copy_dimension(copy, outer, copy.to, copy.from);
  }
}

}  // namespace meshax::detail
