#pragma once

#include <meshax/checkpoint/tiles.hpp>

namespace meshax::detail {

void for_each_tile(const box& region, const dims& tile_shape, function_ref<void(const dims&, const box&)> visit) {
  if (region.empty()) return;
  const int rank = tile_shape.rank;
  dims first{rank};
  for (int d = 0; d < rank; ++d) first[d] = region.start[d] / tile_shape[d];
  dims position = first;
  for (int d = 0; d >= 0;) {
    box tile{position, tile_shape};
    for (d = 0; d < rank; ++d) tile.start[d] *= tile_shape[d];
    visit(position, tile);
    for (d = rank - 1; d >= 0 && ++position[d] * tile_shape[d] >= region.start[d] + region.shape[d]; --d) {
      position[d] = first[d];
    }
  }
}

void for_each_slab(const box& chunk, std::size_t element_bytes, std::size_t most_bytes,
                   function_ref<void(const box&)> visit) {
  dims slab = chunk.shape;
  auto room = static_cast<index_t>(std::min(most_bytes, byte_size(slab, element_bytes)) / element_bytes);
  for (int d = slab.rank - 1; d >= 0; --d) {
    slab[d] = greater(1, lesser(slab[d], room));
    room /= chunk.shape[d];
  }
  for_each_tile(whole(chunk.shape), slab, [&](const dims& /*position*/, box part) {
    for (int d = 0; d < slab.rank; ++d) part.start[d] += chunk.start[d];
    visit(intersect(part, chunk));
  });
}

std::byte* host_scratch::reserve(std::size_t bytes) {
  if (bytes > bytes_) {
    data_ = allocate_host(bytes);
    bytes_ = bytes;
  }
  return data_.get();
}

std::byte* host_box::run_of(const box& inner) const {
  if (intersect(inner, part) != inner) return nullptr;
  const strided<std::byte> here = at(inner);
  const strided<const std::byte> dense{nullptr, dense_strides(inner.shape, element_bytes)};
  return plan_copy(here, dense, inner.shape, element_bytes).contiguous() ? here.data : nullptr;
}

void host_box::copy_from(const host_box& other) const {
  const box both = intersect(part, other.part);
  const strided<std::byte> from = other.at(both);
  copy_on_host(plan_copy(at(both), {from.data, from.strides}, both.shape, element_bytes));
}

}  // namespace meshax::detail
