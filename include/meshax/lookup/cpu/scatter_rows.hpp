#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include <meshax/core/streaming_stores.hpp>
#include <meshax/core/word.hpp>
#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// On a CPU, writes each row that arrives to every id that asked for its key, straight from the owner's staging. No
/// buffer of fetched rows stands between them, and each row is read while it is still in cache.
class row_scatter {
 public:
  row_scatter(const routing_state& routing, std::byte* out, index_t row_bytes)
      : heads_(routing.heads.as<id_index>()),
        links_(routing.links.as<id_index>()),
        out_(out),
        row_bytes_(row_bytes),
        streams_(streams_rows(out, routing.ids, row_bytes)) {}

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
  /// Following one chain is a series of dependent cache misses, so many are followed at once, a link at a time.
  template <class Copy>
  void scatter(interval keys, const std::byte* rows, Copy copy) const {
    struct cursor {
      id_index id;
      id_index row;
    };
    constexpr index_t together = 256;
    cursor cursors[together];
    const id_index* links = links_;
    std::byte* out = out_;
    const index_t row_bytes = row_bytes_;
    index_t open = 0;
    for (index_t k = keys.start; k < keys.stop || open > 0;) {
      for (; open < together && k < keys.stop; ++k) {
        cursors[open++] = {heads_[k], static_cast<id_index>(k - keys.start)};
        __builtin_prefetch(links + heads_[k]);
      }
      const index_t round = std::exchange(open, 0);
      for (index_t c = 0; c < round; ++c) {
        const cursor at = cursors[c];
        const id_index next = links[at.id];
        __builtin_prefetch(links + std::min(next, at.id));
        copy(out + at.id * row_bytes, rows + at.row * row_bytes);
        cursors[open] = {next, at.row};
        open += next != no_id ? 1 : 0;
      }
    }
  }

  const id_index* heads_;
  const id_index* links_;
  std::byte* out_;
  index_t row_bytes_;
  bool streams_;
};

}  // namespace meshax::detail
