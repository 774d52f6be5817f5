#pragma once

// On a CPU, the address of each id's row in the table of the thread that holds it.

#include <algorithm>
#include <span>
#include <vector>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/cpu/host_arrivals.hpp>
#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/embedding/collection/cpu/number_keys.hpp>
#include <meshax/embedding/collection/table_facts.hpp>
#include <meshax/embedding/table/host_probes.hpp>

namespace meshax::detail {

/// What a thread shows its peers.
template <class Key, class T>
struct shown_tables {
  const table_facts<Key, T>* facts;
  const batch_state* admitted;  // its batch, if the arrivals of hashed tables have their entries
};

template <class Key, class T>
class rows_in_place {
  using index_type = table_arrays<Key>;

 public:
  struct scratch {
    std::vector<index_type> indexes;       // of each table, at each position that has a part of it
    std::vector<const id_index*> entries;  // of the next key that each position has of a table
    std::vector<const T*> key_rows;        // zeros for padding, and then the row of each key that was numbered early
  };

  /// `tables` are each position's shown_tables.
  rows_in_place(const batch_state& batch, std::span<const void* const> tables, const T* zeros, scratch& memory)
      : batch_(batch), plan_(batch.plan->on_host), tables_(tables), memory_(memory) {
    std::vector<index_type>& indexes = memory.indexes;
    indexes.clear();
    for (index_t slot = 0; slot < plan_.slot_count; ++slot) {
      for (std::uint32_t owner = 0; owner < plan_.shards_of(slot); ++owner)
        indexes.push_back(shown_by(slot, owner).facts[slot].arrays);
    }
    if (batch.plan->any_hashed) find_numbered(zeros, memory);
  }

  /// See row_finder.
  [[gnu::noinline]] const id_index* operator()(index_t f, interval ids, const T* zeros, const T** rows) const {
    const feature_facts& feature = plan_.features[f];
    const index_t count = ids.size();
    if (feature.rows == 0) return list_hashed(feature, ids, zeros, rows);
    const row_spread spread{plan_.shards_of(feature.slot)};
    const index_type* parts = parts_of(feature.slot);
    const id_index* given = batch_.codes.as<id_index>() + ids.start;
    const row_codes codes(spread);
    const std::uint64_t width = feature.width;
    const auto start_of = [&](std::uint32_t owner) { return reinterpret_cast<const T*>(parts[owner].records.first); };
    const auto list = [&](const auto& start) {
      for (index_t i = 0; i < count; ++i) rows[i] = start(codes.owner(given[i])) + codes.local(given[i]) * width;
    };
    if (feature.has_padding) {
      for (index_t i = 0; i < count; ++i)
        rows[i] = given[i] == no_id ? zeros : start_of(codes.owner(given[i])) + codes.local(given[i]) * width;
    } else if (spread.shards <= 2) {  // A choice vectorises, unlike a look-up.
      list([one = start_of(0), other = start_of(spread.shards - 1)](std::uint32_t owner) {
        return owner == 0 ? one : other;
      });
    } else {
      list(start_of);
    }
    return batch_.codes.as<id_index>();
  }

 private:
  static constexpr index_t run = probes_at_once;

  const shown_tables<Key, T>& shown_by(index_t slot, std::uint32_t owner) const {
    return *static_cast<const shown_tables<Key, T>*>(tables_[slot < plan_.sharded ? owner : plan_.position]);
  }

  const index_type* parts_of(index_t slot) const {
    return &memory_.indexes[slot + lesser(slot, plan_.sharded) * (plan_.shards - 1)];
  }

  void find_numbered(const T* zeros, scratch& memory) const {
    std::vector<const T*>& rows = memory.key_rows;
    const auto kept = kept_ids<Key>::of(batch_);
    index_t total = 0;
    for (index_t slot = 0; slot < plan_.slot_count; ++slot) total += kept.numbers[slot].size();
    rows.resize(greater(std::ssize(rows), total + 1));
    rows[0] = zeros;
    for (index_t slot = 0; slot < plan_.slot_count; ++slot) {
      const interval numbers = kept.numbers[slot];
      if (numbers.size() == 0) continue;
      const T** to = rows.data() + 1 + numbers.start;
      if (shown_by(slot, 0).admitted == nullptr) {
        find(slot, kept.keys + numbers.start, numbers.size(), zeros, to);
      } else {
        read_entries(slot, kept.keys + numbers.start, numbers.size(), memory.entries, zeros, to);
      }
    }
  }

  /// Each owner has just found its share of these keys, in their order.
  void read_entries(index_t slot, const Key* keys, index_t count, std::vector<const id_index*>& entries, const T* zeros,
                    const T** rows) const {
    const row_spread spread{plan_.shards_of(slot)};
    entries.clear();
    for (std::uint32_t owner = 0; owner < spread.shards; ++owner) {
      const batch_state& held = *shown_by(slot, owner).admitted;
      entries.push_back(arrival_arrays<Key>::of(held).entries + host_piece::of(held, slot, plan_.me).first);
    }
    const index_type* parts = parts_of(slot);
    const id_index** next = entries.data();
    for (index_t k = 0; k < count; ++k) {
      const std::uint32_t owner = owner_of(keys[k], /*declared=*/false, spread);
      const id_index entry = *next[owner]++;
      rows[k] = entry == no_id ? zeros : reinterpret_cast<const T*>(parts[owner].records[entry]);
    }
  }

  const id_index* list_hashed(const feature_facts& feature, interval ids, const T* zeros, const T** rows) const {
    const auto kept = kept_ids<Key>::of(batch_);
    if (kept.numbers[feature.slot].size() > 0) {
      const id_index* links = batch_.links.as<id_index>() + ids.start;
      const T* const* key_rows = memory_.key_rows.data() + 1;
      // As a signed number, no_id is -1.
      for_each_unrolled(ids.size(), [=](index_t i) { rows[i] = key_rows[static_cast<std::int32_t>(links[i])]; });
      return batch_.links.as<id_index>();
    }
    const Key* keys = kept.copies + ids.start;
    find(feature.slot, keys, ids.size(), zeros, rows);
    for (index_t i = 0; feature.has_padding && i < ids.size(); ++i)
      rows[i] = feature.is_padding(keys[i]) ? zeros : rows[i];
    return nullptr;
  }

  void find(index_t slot, const Key* keys, index_t count, const T* zeros, const T** rows) const {
    for (index_t first = 0; first < count; first += run)
      probe(parts_of(slot), {plan_.shards_of(slot)}, keys + first, lesser(run, count - first), zeros, rows + first);
  }

  static void probe(const index_type* parts, row_spread spread, const Key* __restrict keys, index_t count,
                    const T* zeros, const T** __restrict rows) {
    std::uint32_t owners[run];
    for (index_t i = 0; i < count; ++i) owners[i] = owner_of(keys[i], /*declared=*/false, spread);
    id_index entries[run];
    const key_index& one = parts[0].index;
    const key_index& other = parts[spread.shards - 1].index;
    if (spread.shards <= 2 && one.only != nullptr && other.only != nullptr) {  // A choice vectorises.
      const auto page_of = [&owners, a = one.page_of(0), b = other.page_of(0)](index_t i, std::uint32_t /*hash*/) {
        return index_page{owners[i] == 0 ? a.slots : b.slots, owners[i] == 0 ? a.size : b.size, 1};
      };
      find_on_host(keys, count, page_of, &entries[0]);
    } else {
      find_on_host(
          keys, count, [&](index_t i, std::uint32_t hash) { return parts[owners[i]].index.page_of(hash); },
          &entries[0]);
    }
    for (index_t i = 0; i < count; ++i)
      rows[i] = entries[i] == no_id ? zeros : reinterpret_cast<const T*>(parts[owners[i]].records[entries[i]]);
  }

  const batch_state& batch_;
  const plan_arrays& plan_;
  std::span<const void* const> tables_;
  const scratch& memory_;
};

}  // namespace meshax::detail
