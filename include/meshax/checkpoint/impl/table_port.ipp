#pragma once

#include <array>
#include <numeric>

#include <meshax/checkpoint/table_port.hpp>

namespace meshax::detail {

std::string_view table_column::suffix() const {
  constexpr std::array<std::string_view, 5> all{".keys", ".rows", ".state", ".last_use", ".tally"};
  return all[static_cast<std::size_t>(part)];
}

table_columns with_uses(table_columns columns, int use_words) {
  if (use_words >= 1) columns.push_back({entry_part::last_use, data_type_of<std::uint64_t>()});
  if (use_words >= 2) columns.push_back({entry_part::tally, data_type_of<std::uint64_t>()});
  return columns;
}

std::optional<table_clocks> table_port::clocks_to_save() const {
  table_clocks own = clocks();
  if (rows_alone() || (use_words() == 0 && own.cells == 0)) return std::nullopt;
  if (use_words() == 0) own.now = 0;
  return own;
}

block_state table_port::gather(const table_column& column, std::span<const id_index> entries) const {
  const std::shared_ptr<device_backend>& backend = device_->backend();
  block_state values = allocate_block(backend, column.shape(std::ssize(entries)), column.type.bytes);
  if (entries.empty()) return values;
  if (static_cast<int>(column.part) - static_cast<int>(entry_part::last_use) >= use_words()) {
    backend->fill(values.data, 0, values.bytes());
    return values;
  }
  const buffer picks(backend, entries.size_bytes());
  device_->upload(picks.data(), as_bytes(entries.data()), entries.size_bytes());
  copy_out(column, picks.as<id_index>(), std::ssize(entries), values.data);
  return values;
}

block_state table_port::gather(const table_column& column, interval entries) const {
  std::vector<id_index> all(entries.size());
  std::iota(all.begin(), all.end(), static_cast<id_index>(entries.start));
  return gather(column, all);
}

void table_port::for_each_digest(function_ref<void(id_index, std::uint64_t, const entry_digests&)> visit) const {
  const table_column key = columns()[0];
  const index_t count = size();
  // A GPU is waited for at each piece. A CPU's pieces fit its cache.
  const index_t piece = lesser(count, index_t{1} << (device_->backend()->on_host() ? 13 : 17));
  const buffer made(device_->backend(), piece * sizeof(entry_digests));
  std::vector<entry_digests> digests(piece);
  std::vector<std::byte> keys(piece * key.bytes());
  for (index_t first = 0; first < count; first += piece) {
    const interval entries{first, lesser(count, first + piece)};
    const block_state gathered = gather(key, entries);
    digest(entries, made.as<entry_digests>());
    device_->download(keys.data(), gathered.data, gathered.bytes());
    device_->download(as_bytes(digests.data()), made.data(), entries.size() * sizeof(entry_digests));
    for (index_t i = 0; i < entries.size(); ++i)
      visit(static_cast<id_index>(first + i), key_bits(keys.data(), i, key.type.bytes), digests[i]);
  }
}

block_state table_port::upload(const table_column& column, std::span<const std::byte> values) const {
  block_state block =
      allocate_block(device_->backend(), column.shape(std::ssize(values) / column.bytes()), column.type.bytes);
  device_->upload(block.data, values.data(), values.size());
  device_->count_host_copy(values.size(), 0);
  return block;
}

block_state table_port::lend(const table_column& column, std::span<const std::byte> values) const {
  if (!device_->backend()->on_host()) return upload(column, values);
  device_->count_host_copy(values.size(), 0);
  return {device_->backend(), nullptr, const_cast<std::byte*>(values.data()),
          column.shape(std::ssize(values) / column.bytes()), column.type.bytes};
}

table_columns table_port::columns_of(const data_type& key, const data_type& value, index_t width,
                                     index_t state_width) const {
  table_columns all{{entry_part::key, key}, {entry_part::row, value, width}};
  if (state_width != 0 && !rows_alone()) all.push_back({entry_part::state, data_type_of<float>(), state_width});
  return all;
}

}  // namespace meshax::detail
