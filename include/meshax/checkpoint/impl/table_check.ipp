#pragma once

#include <algorithm>
#include <cstring>

#include <meshax/checkpoint/table_check.hpp>
#include <meshax/checkpoint/zarr/row_stream.hpp>

namespace meshax::detail {

inline std::string key_text(const data_type& type, std::uint64_t bits) {
  if (type.name == "int32") return concat(static_cast<std::int32_t>(bits));
  return type.name == "int64" ? concat(static_cast<std::int64_t>(bits)) : concat(bits);
}

void table_check::prepare(const stored_list& list, entry_batch& batch) {
  const std::size_t times = list.columns.size() - list.use_words;
  for (index_t i = 0; list.use_words != 0 && i < batch.count; ++i) {
    if (batch.word(times, i) <= most_ticks) continue;
    fail(list.arrays[times].store->where(list.arrays[times].folder), " has ", batch.word(times, i),
         " for a time of use; the limit is 2^62 - 1");
  }
  std::vector<std::byte> digests(list.kind == list_kind::entries ? batch.count * sizeof(std::uint32_t) : 0);
  for (index_t i = 0; !digests.empty() && i < batch.count; ++i) {
    std::uint32_t digest = 0;
    for (std::size_t c = 1; c < batch.columns.size(); ++c) {
      const index_t bytes = list.columns[c].bytes();
      digest = crc32c(std::span(batch.columns[c]).subspan(i * bytes, bytes), digest);
    }
    std::memcpy(&digests[i * sizeof(digest)], &digest, sizeof(digest));
  }
  batch.columns.resize(1);
  if (list.kind == list_kind::entries) batch.columns.push_back(std::move(digests));
}

void table_check::begin() {
  const stored_list& first = stored_.lists[0];
  const index_t expected = routes_ == entry_routes::in_place ? first.shares[port_.group().me].size()
                                                             : ceil_div(first.size(), port_.group().size());
  check_fits_in_memory(byte_size(make_dims(expected), key_ledger::bytes_a_key), stored_.where);
  ledger_.emplace(lesser(expected, port_.max_size()));
  verdict_ = {.size = stored_.base ? port_.size() : 0};
}

void table_check::take(const stored_list& list, const entry_batch& batch) {
  // The ledger has the number of a key's last entry, counted from 1, above some bits of its digest.
  constexpr int digest_bits = 24;
  constexpr std::uint64_t digest_mask = (std::uint64_t{1} << digest_bits) - 1;
  constexpr std::uint64_t erased = 1;  // from a table that keeps its other entries
  constexpr index_t ahead = 16;

  if (routes_ == entry_routes::exchanged) check_owners(list, batch);
  if (list.kind == list_kind::used) return;
  if (std::exchange(list_, &list) != &list) list_start_ = verdict_.lasts.size();
  const data_type& type = list.columns[0].type;
  const auto key_at = [&](index_t i) { return key_bits(batch.columns[0].data(), i, type.bytes); };
  const std::vector<std::byte> held = present(list, batch);
  for (index_t i = 0; i < batch.count; ++i) {
    if (i + ahead < batch.count) ledger_->prefetch(key_at(i + ahead));
    std::uint64_t note = stored_.base ? erased : 0;
    if (list.kind == list_kind::entries) {
      verdict_.lasts.push_back(true);
      ++verdict_.size;
      note = verdict_.lasts.size() << digest_bits | (load_bytes<std::uint32_t>(&batch.columns[1][4 * i]) & digest_mask);
    }
    const std::uint64_t earlier = ledger_->exchange(key_at(i), note);
    if (earlier == 0 ? held[i] != std::byte{0} : earlier != erased) --verdict_.size;
    if (earlier <= erased) continue;
    const std::size_t replaced = (earlier >> digest_bits) - 1;
    verdict_.lasts[replaced] = false;
    if (replaced < list_start_ || ((earlier ^ note) & digest_mask) == 0 || !verdict_.refusal.empty()) continue;
    verdict_.refusal = concat(stored_.where, " has key ", key_text(type, key_at(i)),
                              " twice, with different entries, as when devices' partitioners disagree; a table would ",
                              "keep only one, so restore its arrays and assign the entries that you want");
  }
}

void table_check::end() {
  ledger_.reset();
  read_cells(port_, stored_, [](std::size_t /*first*/, std::span<const std::byte> /*cells*/) {});
}

void table_check::check_owners(const stored_list& list, const entry_batch& batch) {
  std::vector<index_t> owners(batch.count);
  port_.find_owners(batch.columns[0].data(), owners);
  const auto other = std::ranges::find_if(owners, [me = port_.group().me](index_t owner) { return owner != me; });
  if (other == owners.end() || !verdict_.refusal.empty()) return;
  const data_type& type = list.columns[0].type;
  verdict_.refusal = concat(stored_.where, ": the devices' partitioners disagree on the owner of key ",
                            key_text(type, key_bits(batch.columns[0].data(), other - owners.begin(), type.bytes)),
                            "; give every device the same partitioner");
}

std::vector<std::byte> table_check::present(const stored_list& list, const entry_batch& batch) const {
  std::vector<std::byte> flags(batch.count);
  if (!stored_.base) return flags;
  const block_state found = allocate_block(port_.device().backend(), make_dims(batch.count), 1);
  port_.contains(port_.lend(list.columns[0], batch.columns[0]), found);
  port_.device().download(flags.data(), found.data, flags.size());
  return flags;
}

void read_cells(const table_port& port, const stored_table& stored,
                function_ref<void(std::size_t, std::span<const std::byte>)> visit) {
  constexpr index_t cell_bytes = sizeof(std::uint64_t);
  const table_clocks clocks = stored.clocks_for(port.group(), port.clocks().cells);
  const auto cells = static_cast<index_t>(clocks.cells);
  if (cells == 0 || !stored.admission) return;
  const auto start = static_cast<index_t>(clocks.first_cell);
  row_stream stream(*stored.admission, {start, start + cells});
  const index_t piece = lesser(cells, index_t{1} << 17);
  std::vector<std::byte> bytes(piece * cell_bytes);
  for (index_t first = 0; first < cells; first += piece) {
    const index_t count = lesser(piece, cells - first);
    stream.read(count, bytes.data());
    visit(first * cell_bytes, std::span(bytes).first(count * cell_bytes));
  }
}

}  // namespace meshax::detail
