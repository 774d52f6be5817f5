#pragma once

// On a CPU, the address of each id's row in the table of the thread that holds it.

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/embedding/collection/table_facts.hpp>

namespace meshax::detail {

template <class Key, class T>
class rows_in_place {
  using index_type = table_arrays<Key>;

 public:
  /// A feature with many ids remembers the rows of its latest keys, which is quicker than a table's index.
  struct recent_row {
    Key key;
    const T* row;
  };

  struct scratch {
    std::vector<index_type> indexes;  // of each table, at each position that has a part of it
    std::vector<recent_row> recent;   // each feature has a share that follows from its ids
  };

  /// `tables` are each position's table_facts.
  rows_in_place(const batch_state& batch, std::span<const void* const> tables, scratch& memory)
      : batch_(batch), plan_(batch.plan->on_host), memory_(memory) {
    if (batch.plan->any_hashed) memory.recent.resize(greater(std::ssize(memory.recent), batch.ids / ids_a_recent_row));
    std::vector<index_type>& indexes = memory.indexes;
    indexes.clear();
    for (index_t slot = 0; slot < plan_.slot_count; ++slot) {
      for (std::uint32_t owner = 0; owner < plan_.shards_of(slot); ++owner) {
        const void* held = tables[slot < plan_.sharded ? owner : plan_.position];
        indexes.push_back(static_cast<const table_facts<Key, T>*>(held)[slot].index);
      }
    }
  }

  void operator()(index_t f, interval ids, const T* zeros, const T** __restrict rows) const {
    const feature_facts& feature = plan_.features[f];
    const row_spread spread{plan_.shards_of(feature.slot)};
    const index_type* parts = &memory_.indexes[feature.slot + lesser(feature.slot, plan_.sharded) * (plan_.shards - 1)];
    if (feature.rows != 0) {
      const id_index* given = batch_.codes.as<id_index>() + ids.start;
      const row_codes codes(spread);
      const std::uint64_t width = feature.width;
      for (index_t i = 0; i < ids.size(); ++i) {
        const id_index code = given[i];
        rows[i] = code == no_id
                      ? zeros
                      : reinterpret_cast<const T*>(parts[codes.owner(code)].records) + codes.local(code) * width;
      }
      return;
    }
    const Key* keys = batch_.given_ids.as<Key>() + ids.start;
    const std::span<recent_row> recent = recent_rows(f, ids);
    for (index_t first = 0; first < ids.size(); first += run) {
      const index_t count = lesser(run, ids.size() - first);
      recent.empty() ? probe(parts, spread, keys + first, count, zeros, rows + first)
                     : recall(recent, parts, spread, keys + first, count,
                              lesser(256, batch_.ids - ids.start - first - count), zeros, rows + first);
    }
    for (index_t i = 0; feature.has_padding && i < ids.size(); ++i)
      rows[i] = feature.is_padding(keys[i]) ? zeros : rows[i];
  }

 private:
  static constexpr index_t run = 1024;
  static constexpr index_t ids_a_recent_row = 4;
  static constexpr index_t most_recent_rows = 8192;

  /// A power of two, or none. Each starts with a key that belongs elsewhere.
  std::span<recent_row> recent_rows(index_t f, interval ids) const {
    const interval all{batch_.first_ids[f], batch_.first_ids[f + 1]};
    if (all.size() < 2 * most_recent_rows) return {};
    const std::size_t count = std::bit_floor<std::size_t>(lesser(all.size() / ids_a_recent_row, most_recent_rows));
    const std::span<recent_row> recent(&memory_.recent[all.start / ids_a_recent_row], count);
    if (ids.start == all.start) {
      std::ranges::fill(recent, recent_row{});
      recent[0].key = 1;
    }
    return recent;
  }

  /// The keys that are `beyond` these are fetched meanwhile.
  static void recall(std::span<recent_row> recent, const index_type* parts, row_spread spread,
                     const Key* __restrict keys, index_t count, index_t beyond, const T* zeros,
                     const T** __restrict rows) {
    const int shift = std::countl_zero(recent.size()) + 1;
    const auto cell_of = [&](Key key) {
      return &recent[static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15ULL >> shift];
    };
    id_index missed[run];
    const index_t left = list_where(count, missed, [&](index_t i) {
      __builtin_prefetch(keys + i + beyond);
      const recent_row held = *cell_of(keys[i]);
      rows[i] = held.row;
      return held.key != keys[i];
    });
    Key others[run];
    const T* found[run];
    for (index_t k = 0; k < left; ++k) others[k] = keys[missed[k]];
    if (left > 0) probe(parts, spread, others, left, zeros, found);
    for (index_t k = 0; k < left; ++k) *cell_of(others[k]) = {others[k], rows[missed[k]] = found[k]};
  }

  /// The hashes have a loop of their own, which vectorises. Few keys are past their home slot, and those wait for a
  /// last loop, so that the others take no branch.
  static void probe(const index_type* __restrict parts, row_spread spread, const Key* __restrict keys, index_t count,
                    const T* zeros, const T** __restrict rows) {
    constexpr index_t ahead = 32;
    std::uint32_t owners[run];
    std::uint32_t hashes[run];
    for (index_t i = 0; i < count; ++i) {
      owners[i] = owner_of(keys[i], /*declared=*/false, spread);
      hashes[i] = index_type::hash_of(keys[i]);
    }
    const index_slot* homes[run];
    for (index_t i = 0; i < count; ++i) homes[i] = parts[owners[i]].slots + parts[owners[i]].home_of(hashes[i]);
    for (index_t i = 0; i < lesser(ahead, count); ++i) __builtin_prefetch(homes[i]);
    const index_t record_bytes = parts[0].record_bytes;
    id_index others[run];
    const index_t left = list_where(count, others, [&](index_t i) {
      __builtin_prefetch(homes[lesser(i + ahead, count - 1)]);
      const index_slot held = *homes[i];
      const auto found = static_cast<id_index>(held.key == static_cast<std::uint64_t>(keys[i])) &
                         static_cast<id_index>(held.entry < erased_entry);
      rows[i] = reinterpret_cast<const T*>(parts[owners[i]].records + (held.entry & (0 - found)) * record_bytes);
      return found == 0;
    });
    for (index_t k = 0; k < left; ++k) {
      const index_t i = others[k];
      const index_type& part = parts[owners[i]];
      const id_index entry = part.probe(keys[i], part.home_of(hashes[i])).entry;
      rows[i] = entry == no_id ? zeros : reinterpret_cast<const T*>(part.record(entry));
    }
  }

  const batch_state& batch_;
  const plan_arrays& plan_;
  scratch& memory_;
};

}  // namespace meshax::detail
