#pragma once

#include <cstdint>

#include <meshax/core/word.hpp>
#include <meshax/lookup/strided_rows.hpp>

namespace meshax::detail {

strided_rows rows_of_view(const device_context& device, const void* first, const dims& shape, const dims& strides,
                          index_t element_bytes, std::string_view what) {
  auto* start = static_cast<std::byte*>(const_cast<void*>(first));
  const index_t bytes = shape[1] * element_bytes;
  if (shape[0] == 0) return {start, 0, bytes, bytes};
  require(shape[1] == 1 || strides[1] == element_bytes, what, " have a stride of ", strides[1] / element_bytes,
          " along a row; only the rows may lie apart");
  device.backend()->check_pointer(start);
  return {start, shape[0], bytes, shape[0] == 1 ? bytes : strides[0]};
}

void begin_reading_rows(std::string_view call, const device_context& device, const strided_rows& rows) {
  if (!device.backend()->pending_uses.empty())
    begin_read(call, {device.backend(), nullptr, rows.first, make_dims(rows.extent()), 1});
}

void begin_writing_rows(std::string_view call, const device_context& device, const strided_rows& rows) {
  require(rows.stride >= rows.bytes, call, ": the rows given to into() overlap each other");
  begin_write(call, {device.backend(), nullptr, rows.first, make_dims(rows.extent()), 1});
}

inline bool rows_overlap(const strided_rows& a, const strided_rows& b) {
  if (address_of(b.first) < address_of(a.first)) return rows_overlap(b, a);
  // The usual case of equal strides is settled by b's first row.
  const index_t rows = a.stride == b.stride ? lesser(b.count, 1) : b.count;
  auto at = static_cast<index_t>(address_of(b.first) - address_of(a.first));
  for (index_t i = 0; i < rows && at < a.extent(); ++i, at += b.stride) {
    const index_t within = at % a.stride;
    if (within < a.bytes || within + b.bytes > a.stride) return true;
  }
  return false;
}

void require_apart(std::span<const strided_rows> targets) {
  for (std::size_t i = 1; i < targets.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      require(!rows_overlap(targets[i], targets[j]), "ring_lookup: the rows given to into() in legs ", j, " and ", i,
              " overlap; give each leg rows of its own");
    }
  }
}

}  // namespace meshax::detail
