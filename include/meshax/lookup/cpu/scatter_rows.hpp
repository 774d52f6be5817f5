#pragma once

#include <cstddef>
#include <cstring>

#include <meshax/core/streaming_stores.hpp>
#include <meshax/core/word.hpp>
#include <meshax/lookup/cpu/ids_by_key.hpp>
#include <meshax/primitives/move_rows.hpp>

namespace meshax::detail {

/// On a CPU, writes each row that arrives to every id that asked for its key, straight from the owner's staging. No
/// buffer of fetched rows stands between them, and each row is read while it is still in cache.
class row_scatter {
 public:
  row_scatter(const routing_state& routing, std::byte* out, index_t row_bytes, index_t stride)
      : ids_(routing),
        out_(out),
        row_bytes_(row_bytes),
        stride_(stride),
        streams_(streams_rows(out, routing.ids, row_bytes) && stride % cache_line_bytes == 0) {}

  /// Calls for different keys may run at the same time.
  void operator()(interval keys, const std::byte* rows) const {
    scatter(keys, [rows, bytes = row_bytes_](index_t i) { return rows + i * bytes; });
  }

  /// The same from where the rows lie in a table. A missing row gives zeros.
  void from_table(interval keys, picked_rows<const std::byte> rows) const {
    scatter(keys, [rows, count = keys.size(), bytes = row_bytes_](index_t i) {
      constexpr index_t ahead = 8;
      if (const std::byte* next = rows[lesser(i + ahead, count - 1)]) prefetch_bytes(next, bytes);
      return rows[i];
    });
  }

 private:
  template <class RowOf>
  void scatter(interval keys, RowOf row_of) const {
    if (streams_) {
      scatter(keys, row_of,
              [bytes = row_bytes_](std::byte* to, const std::byte* from) { stream_lines(to, from, bytes); });
      return finish_streaming();
    }
    if (row_bytes_ == 4)
      return scatter(keys, row_of, [](std::byte* to, const std::byte* from) { std::memcpy(to, from, 4); });
    if (row_bytes_ == 8)
      return scatter(keys, row_of, [](std::byte* to, const std::byte* from) { std::memcpy(to, from, 8); });
    scatter(keys, row_of, [bytes = row_bytes_](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
  }

  template <class RowOf, class Copy>
  void scatter(interval keys, RowOf row_of, Copy copy) const {
    const ids_by_key ids = ids_;
    std::byte* out = out_;
    const index_t stride = stride_;
    for (index_t k = keys.start; k < keys.stop; ++k) {
      if (const std::byte* row = row_of(k - keys.start)) [[likely]] {
        for (const id_index id : ids.of(k)) copy(out + id * stride, row);
      } else {
        for (const id_index id : ids.of(k)) std::memset(out + id * stride, 0, row_bytes_);
      }
    }
  }

  ids_by_key ids_;
  std::byte* out_;
  index_t row_bytes_;
  index_t stride_;
  bool streams_;
};

}  // namespace meshax::detail
