#pragma once

// On a CPU, the address of each id's row in the table of the thread that holds it.

#include <algorithm>
#include <span>
#include <vector>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/embedding/collection/cpu/number_keys.hpp>
#include <meshax/embedding/collection/table_facts.hpp>

namespace meshax::detail {

template <class Key, class T>
class rows_in_place {
  using index_type = table_arrays<Key>;

 public:
  struct scratch {
    std::vector<index_type> indexes;  // of each table, at each position that has a part of it
    std::vector<const T*> key_rows;   // zeros for padding, and then the row of each key that was numbered early
  };

  /// `tables` are each position's table_facts.
  rows_in_place(const batch_state& batch, std::span<const void* const> tables, const T* zeros, scratch& memory)
      : batch_(batch), plan_(batch.plan->on_host), memory_(memory) {
    std::vector<index_type>& indexes = memory.indexes;
    indexes.clear();
    for (index_t slot = 0; slot < plan_.slot_count; ++slot) {
      for (std::uint32_t owner = 0; owner < plan_.shards_of(slot); ++owner) {
        const void* held = tables[slot < plan_.sharded ? owner : plan_.position];
        indexes.push_back(static_cast<const table_facts<Key, T>*>(held)[slot].index);
      }
    }
    if (batch.plan->any_hashed) find_numbered(zeros, memory.key_rows);
  }

  [[gnu::noinline]] void operator()(index_t f, interval ids, const T* zeros, const T** rows) const {
    const feature_facts& feature = plan_.features[f];
    const index_t count = ids.size();
    if (feature.rows == 0) return list_hashed(feature, ids, zeros, rows);
    const row_spread spread{plan_.shards_of(feature.slot)};
    const index_type* parts = parts_of(feature.slot);
    const id_index* given = batch_.codes.as<id_index>() + ids.start;
    const row_codes codes(spread);
    const std::uint64_t width = feature.width;
    const auto start_of = [&](std::uint32_t owner) { return reinterpret_cast<const T*>(parts[owner].records); };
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
  }

 private:
  static constexpr index_t run = most_listed;

  const index_type* parts_of(index_t slot) const {
    return &memory_.indexes[slot + lesser(slot, plan_.sharded) * (plan_.shards - 1)];
  }

  void find_numbered(const T* zeros, std::vector<const T*>& rows) const {
    const auto kept = kept_ids<Key>::of(batch_);
    index_t total = 0;
    for (index_t slot = 0; slot < plan_.slot_count; ++slot) total += kept.numbers[slot].size();
    rows.resize(greater(std::ssize(rows), total + 1));
    rows[0] = zeros;
    for (index_t slot = 0; slot < plan_.slot_count; ++slot) {
      const interval numbers = kept.numbers[slot];
      find(slot, kept.keys + numbers.start, numbers.size(), zeros, rows.data() + 1 + numbers.start);
    }
  }

  void list_hashed(const feature_facts& feature, interval ids, const T* zeros, const T** rows) const {
    const auto kept = kept_ids<Key>::of(batch_);
    if (kept.numbers[feature.slot].size() > 0) {
      const id_index* links = batch_.links.as<id_index>() + ids.start;
      const T* const* key_rows = memory_.key_rows.data() + 1;
      // As a signed number, no_id is -1.
      for_each_fetching(links, ids.size(), lesser(run, batch_.ids - ids.stop),
                        [=](index_t i) { rows[i] = key_rows[static_cast<std::int32_t>(links[i])]; });
      return;
    }
    const Key* keys = kept.copies + ids.start;
    find(feature.slot, keys, ids.size(), zeros, rows);
    for (index_t i = 0; feature.has_padding && i < ids.size(); ++i)
      rows[i] = feature.is_padding(keys[i]) ? zeros : rows[i];
  }

  void find(index_t slot, const Key* keys, index_t count, const T* zeros, const T** rows) const {
    for (index_t first = 0; first < count; first += run)
      probe(parts_of(slot), {plan_.shards_of(slot)}, keys + first, lesser(run, count - first), zeros, rows + first);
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
  const scratch& memory_;
};

}  // namespace meshax::detail
