#pragma once

#include <array>
#include <memory>
#include <vector>

#include <meshax/core/layout.hpp>
#include <meshax/core/word.hpp>
#include <meshax/embedding/table/table_limits.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/segmented_rows.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

enum entry_column : std::uint8_t { key_column, record_column, use_column };
inline constexpr int entry_columns = 3;

struct note_block_step {
  index_t* shifts;   // of the block's first segment
  index_t segments;  // in each column's list
  index_t of_column[entry_columns];

  MESHAX_HOST_DEVICE void operator()(index_t segment) const {
    for (int c = 0; c < entry_columns; ++c) shifts[c * segments + segment] = of_column[c];
  }
};

/// The keys, records and uses of a table's entries. It grows by adding blocks, which never move.
template <class Platform>
class entry_store {
 public:
  entry_store(const std::shared_ptr<device_backend>& backend, const table_limits& limits)
      : segments_(segment_of(static_cast<id_index>(limits.most - 1)) + 1),
        columns_{{{nullptr, limits.key_bytes}, {nullptr, limits.record_bytes}, {nullptr, limits.use_bytes}}},
        shifts_(backend) {}

  index_t capacity() const { return blocks_.empty() ? 0 : blocks_.back().entries.stop; }

  const segmented_rows& column(entry_column which) const { return columns_[which]; }

  /// The present capacity ends a segment.
  void grow_to(index_t entries) {
    const std::shared_ptr<device_backend>& backend = shifts_.backend();
    const interval added{capacity(), entries};
    std::array<std::size_t, entry_columns + 1> starts{};
    for (int c = 0; c < entry_columns; ++c) {
      const std::size_t stop = starts[c] + byte_size(make_dims(added.size(), columns_[c].stride), 1);
      starts[c + 1] = (stop + allocation_alignment - 1) / allocation_alignment * allocation_alignment;
    }
    if (!blocks_.empty() && shifts_.bytes() == 0) {
      shifts_ = buffer(backend, entry_columns * segments_ * sizeof(index_t));
      backend->fill(shifts_.data(), 0, shifts_.bytes());
    }
    block& made = blocks_.emplace_back(block{buffer::lasting(backend, starts.back()), added});
    for (int c = 0; c < entry_columns; ++c) made.columns[c] = made.memory.data() + starts[c];
    if (added.start == 0) {
      for (int c = 0; c < entry_columns; ++c) columns_[c].first = made.columns[c];
      return;
    }
    const index_t first = segment_of(static_cast<id_index>(added.start));
    note_block_step note{shifts_.as<index_t>() + first, segments_, {}};
    for (int c = 0; c < entry_columns; ++c) {
      columns_[c].shifts = shifts_.as<index_t>() + c * segments_;
      note.of_column[c] = static_cast<index_t>(address_of(made.columns[c]) - address_of(columns_[c].first)) -
                          added.start * columns_[c].stride;
    }
    for_each_item<Platform>(*backend, segment_of(static_cast<id_index>(entries - 1)) + 1 - first, note);
  }

  /// Entries that lie one after the other, and where each of their columns starts.
  struct run {
    interval entries;
    std::array<std::byte*, entry_columns> columns;
  };

  /// The runs that make up a range of entries, in order.
  std::vector<run> runs(interval entries) const {
    std::vector<run> all;
    for (const block& each : blocks_) {
      run part{{greater(entries.start, each.entries.start), lesser(entries.stop, each.entries.stop)}, each.columns};
      if (part.entries.start >= part.entries.stop) continue;
      for (int c = 0; c < entry_columns; ++c)
        part.columns[c] += (part.entries.start - each.entries.start) * columns_[c].stride;
      all.push_back(part);
    }
    return all;
  }

 private:
  struct block {
    buffer memory;
    interval entries;
    std::array<std::byte*, entry_columns> columns{};
  };

  index_t segments_;
  std::array<segmented_rows, entry_columns> columns_;
  buffer shifts_;
  std::vector<block> blocks_;
};

}  // namespace meshax::detail
