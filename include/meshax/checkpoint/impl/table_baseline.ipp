#pragma once

#include <algorithm>
#include <utility>

#include <meshax/checkpoint/table_baseline.hpp>

namespace meshax::detail {

inline void note_difference(const entry_digests& before, const entry_digests& now, id_index entry,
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
  std::vector<known_entry> left(comparable ? entries_.begin() + staying : entries_.end(), entries_.end());
  entries_.resize(port.size());
  table_changes changes;
  std::vector<id_index> arrived;
  auto next = entries_.begin();
  port.for_each_digest([&](id_index entry, std::uint64_t key, const entry_digests& digests) {
    const known_entry before = std::exchange(*next++, {key, digests});
    if (entry < staying && before.key == key) return note_difference(before.digests, digests, entry, changes);
    if (entry < staying) left.push_back(before);
    if (comparable) arrived.push_back(entry);
  });
  match_displaced(std::move(left), arrived, changes);
  form_ = form;
  if (!comparable) return std::nullopt;
  return changes;
}

void device_baseline::match_displaced(std::vector<known_entry> left, const std::vector<id_index>& arrived,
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
    note_difference(before->digests, now.digests, entry, changes);
  }
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (!stays[i]) changes.removed.push_back(left[i].key);
  }
}

}  // namespace meshax::detail
