#pragma once

#include <algorithm>

#include <meshax/checkpoint/table_fill.hpp>
#include <meshax/embedding/table/key_uses.hpp>

namespace meshax::detail {

void table_fill::begin() {
  port_.mark() = {};
  if (!stored_.base) {
    port_.clear();
    port_.adopt_ring();
  }
  port_.set_steps(stored_.steps);
  const table_clocks own = port_.clocks();
  clocks_ = stored_.clocks_for(port_.group(), own.cells);
  loses_ages_ = stored_.loses_ages(port_.group());
  // What stays in the table was counted by its own clocks.
  if (stored_.base && stored_.clocks.empty()) clocks_ = own;
  if (stored_.base) clocks_.now = std::max(clocks_.now, own.now);
  if (stored_.base && clocks_.cells == 0) {
    clocks_.arrivals = own.arrivals;
    clocks_.looked_up = own.looked_up;
  }
  port_.set_clocks(clocks_);  // Keys that come without a tally start one from these.
}

void table_fill::take(const stored_list& list, const entry_batch& batch) {
  if (list.kind == list_kind::removed) {
    if (stored_.base) port_.erase(port_.lend(list.columns[0], batch.columns[0]));
    return;
  }
  if (list.kind == list_kind::used) return set_uses(list, batch, port_.lend(list.columns[0], batch.columns[0]));
  require_unchanged(arrived_ + batch.count <= verdict_.lasts.size());
  std::vector<index_t> lasting;
  for (index_t i = 0; i < batch.count; ++i) {
    if (verdict_.lasts[arrived_++]) lasting.push_back(i);
  }
  if (std::ssize(lasting) == batch.count) return assign(list, batch);
  if (!lasting.empty()) assign(list, batch.select(lasting));
}

void table_fill::end() {
  require_unchanged(arrived_ == verdict_.lasts.size());
  read_cells(port_, stored_, [&](std::size_t first, std::span<const std::byte> cells) {
    port_.device().upload(port_.admission_cells() + first, cells.data(), cells.size());
  });
  // Each call has advanced the clock. Without saved uses, those calls are the order of use.
  if (stored_.use_words == 0) clocks_.now = port_.clocks().now;
  port_.set_clocks(clocks_);
}

void table_fill::assign(const stored_list& list, const entry_batch& batch) {
  std::vector<block_state> blocks;
  for (std::size_t c = 0; c + list.use_words < list.columns.size(); ++c)
    blocks.push_back(port_.lend(list.columns[c], batch.columns[c]));
  port_.assign(blocks);
  set_uses(list, batch, blocks[0]);
}

void table_fill::set_uses(const stored_list& list, const entry_batch& batch, const block_state& keys) {
  const int width = std::min(list.use_words, port_.use_words());
  if (width == 0) return;
  const std::size_t times = list.columns.size() - list.use_words;
  const auto step = static_cast<std::uint32_t>(clocks_.step);
  std::vector<std::uint64_t> words;
  for (index_t i = 0; i < batch.count; ++i) {
    const std::uint64_t time = words.emplace_back(batch.word(times, i));
    clocks_.now = std::max(clocks_.now, time);
    if (width == 1) continue;
    const std::uint64_t saved = batch.word(times + 1, i);
    std::uint64_t& tally = words.emplace_back(saved);
    if (saved == 0) tally = key_tally::of(1, static_cast<std::uint32_t>(clocks_.era), time, step).bits;
    if (loses_ages_) tally = tally >> 32 << 32 | step;
    if (tally != saved) verbatim_ = false;
  }
  port_.set_uses(
      keys, port_.lend({entry_part::last_use, data_type_of<std::uint64_t>(), width}, std::as_bytes(std::span(words))));
}

void table_fill::require_unchanged(bool same) const {
  require(same, stored_.where, ": its files, or the partitioner's answers, have changed during the restore");
}

}  // namespace meshax::detail
