#pragma once

#include <cstddef>
#include <cstring>

#include <meshax/core/streaming_stores.hpp>
#include <meshax/core/word.hpp>
#include <meshax/lookup/cpu/ids_by_key.hpp>

namespace meshax::detail {

/// On a CPU, writes each row that arrives to every id that asked for its key, straight from the owner's staging. No
/// buffer of fetched rows stands between them, and each row is read while it is still in cache.
class row_scatter {
 public:
  row_scatter(const routing_state& routing, std::byte* out, index_t row_bytes)
      : ids_(routing), out_(out), row_bytes_(row_bytes), streams_(streams_rows(out, routing.ids, row_bytes)) {}

  /// Calls for different keys may run at the same time.
  void operator()(interval keys, const std::byte* rows) const {
    if (streams_) {
      scatter(keys, rows,
              [bytes = row_bytes_](std::byte* to, const std::byte* from) { stream_lines(to, from, bytes); });
      return finish_streaming();
    }
    if (row_bytes_ == 4)
      return scatter(keys, rows, [](std::byte* to, const std::byte* from) { std::memcpy(to, from, 4); });
    if (row_bytes_ == 8)
      return scatter(keys, rows, [](std::byte* to, const std::byte* from) { std::memcpy(to, from, 8); });
    scatter(keys, rows, [bytes = row_bytes_](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
  }

 private:
  template <class Copy>
  void scatter(interval keys, const std::byte* rows, Copy copy) const {
    const ids_by_key ids = ids_;
    std::byte* out = out_;
    const index_t row_bytes = row_bytes_;
    for (index_t k = keys.start; k < keys.stop; ++k, rows += row_bytes) {
      for (const id_index id : ids.of(k)) copy(out + id * row_bytes, rows);
    }
  }

  ids_by_key ids_;
  std::byte* out_;
  index_t row_bytes_;
  bool streams_;
};

}  // namespace meshax::detail
