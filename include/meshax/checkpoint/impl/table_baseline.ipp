#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include <meshax/checkpoint/table_baseline.hpp>

namespace meshax::detail {

void device_baseline::note_difference(const known_entry& before, const known_entry& now, id_index entry,
                                      table_changes& changes) {
  if (before.record != now.record) {
    changes.changed.push_back(entry);
  } else if (before.use != now.use) {
    changes.used.push_back(entry);
  }
}

std::optional<table_changes> device_baseline::advance(const table_port& port, const table_sets& sets) {
  std::uint64_t form =
      fingerprint(sets.fingerprint, port.device().id(), crc32c(port.saved_optimizer()), port.use_words());
  for (const table_column& column : port.columns()) form = fingerprint(form, crc32c(column.type.name), column.width);
  const bool comparable = std::exchange(form_, std::nullopt) == form;

  const index_t staying = comparable ? lesser(port.size(), std::ssize(entries_)) : 0;
  std::deque<known_entry> left(comparable ? entries_.begin() + staying : entries_.end(), entries_.end());
  entries_.resize(port.size());
  table_changes changes;
  std::vector<id_index> arrived;
  auto next = entries_.begin();
  port.for_each_digest([&](id_index entry, std::uint64_t key, const entry_digests& digests) {
    const known_entry now{std::bit_cast<known_entry::halves>(key), std::bit_cast<known_entry::halves>(digests.record),
                          static_cast<std::uint32_t>(digests.use)};
    const known_entry before = std::exchange(*next++, now);
    if (entry < staying && before.key == now.key) return note_difference(before, now, entry, changes);
    if (entry < staying) left.push_back(before);
    if (comparable) arrived.push_back(entry);
  });
  match_displaced(std::move(left), arrived, changes);
  form_ = form;
  if (!comparable) return std::nullopt;
  return changes;
}

void device_baseline::match_displaced(std::deque<known_entry> left, const std::vector<id_index>& arrived,
                                      table_changes& changes) const {
  std::ranges::sort(left, {}, &known_entry::key);
  std::vector<bool> stays(left.size());
  for (const id_index entry : arrived) {
    const known_entry& now = entries_[entry];
    const auto before = std::ranges::lower_bound(left, now.key, {}, &known_entry::key);
    if (before == left.end() || before->key != now.key) {
      changes.changed.push_back(entry);
      continue;
    }
    stays[before - left.begin()] = true;
    note_difference(*before, now, entry, changes);
  }
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (!stays[i]) changes.removed.push_back(std::bit_cast<std::uint64_t>(left[i].key));
  }
}

}  // namespace meshax::detail
