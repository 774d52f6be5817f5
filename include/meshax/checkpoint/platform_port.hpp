#pragma once

// Copies and digests a table's entries where they lie.

#include <cstdint>
#include <cstring>

#include <meshax/checkpoint/table_port.hpp>
#include <meshax/primitives/move_rows.hpp>

namespace meshax::detail {

/// The first `bytes` of each row.
struct digested_rows {
  segmented_rows rows;
  index_t bytes = 0;
  index_t word_bytes = 0;  // which are aligned

  static digested_rows of(const segmented_rows& rows, index_t bytes) {
    const std::uint64_t all = address_of(rows.first) | rows.stride | bytes;
    return {rows, bytes, all % 8 == 0 ? 8 : all % 4 == 0 ? 4 : 2};
  }
};

/// A sum of hashes, so that no word waits for the one before. A change in one word always changes it.
template <class Platform>
struct digest_entries_step {
  digested_rows row;
  digested_rows state;
  digested_rows use;
  id_index first;
  entry_digests* digests;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    const auto entry = static_cast<id_index>(first + i);
    digests[i] = {mix(digest_of(row, entry)) + digest_of(state, entry), digest_of(use, entry)};
  }

  MESHAX_HOST_DEVICE static std::uint64_t digest_of(const digested_rows& part, id_index entry) {
    if (part.bytes == 0) return 0;
    const std::byte* from = part.rows[entry];
    return part.word_bytes == 8   ? sum_words<std::uint64_t>(from, part.bytes)
           : part.word_bytes == 4 ? sum_words<std::uint32_t>(from, part.bytes)
                                  : sum_words<std::uint16_t>(from, part.bytes);
  }

  template <class Word>
  MESHAX_HOST_DEVICE static std::uint64_t sum_words(const std::byte* from, index_t bytes) {
    std::uint64_t sum = 0;
    std::uint64_t place = 0;
    for (index_t at = 0; at < bytes; at += sizeof(Word)) {
      Word word = 0;
      if constexpr (Platform::on_host) {
        memcpy(&word, from + at, sizeof(word));
      } else {
        word = *reinterpret_cast<const Word*>(from + at);
      }
      place += 0x9e3779b97f4a7c15ULL;
      sum += mix(word + place);
    }
    return sum;
  }
};

template <class Platform>
class platform_port : public table_port {
 public:
  using table_port::table_port;

 protected:
  device_backend& backend() const { return *device().backend(); }

  /// Only for the parts that the table stores.
  virtual segmented_rows rows_of(entry_part part) const = 0;

  void copy_out(const table_column& column, const id_index* entries, index_t count, std::byte* to) const override {
    move_rows<Platform>(
        backend(),
        {{to, column.bytes()}, pick_rows<const std::byte>(rows_of(column.part), entries), count, column.bytes()});
  }

  void digest(interval entries, entry_digests* to) const override {
    digest_entries_step<Platform> step{{}, {}, {}, static_cast<id_index>(entries.start), to};
    for (const table_column& column : columns()) {
      if (column.part == entry_part::key) continue;
      (column.part == entry_part::row ? step.row : step.state) =
          digested_rows::of(rows_of(column.part), column.bytes());
    }
    if (use_words() != 0)
      step.use = digested_rows::of(rows_of(entry_part::last_use), use_words() * index_t{sizeof(std::uint64_t)});
    for_each_item<Platform>(backend(), entries.size(), step);
  }
};

}  // namespace meshax::detail
