#pragma once

#include <algorithm>

#include <meshax/embedding/table/table_steps.hpp>
#include <meshax/primitives/first_keys.hpp>

namespace meshax::detail {

/// The scratch memory of a table's calls, and the passes that find the new and the repeated keys of a batch.
template <class Platform, class Key>
class batch_scratch {
 public:
  explicit batch_scratch(const std::shared_ptr<device_backend>& backend) : memory_(backend), sorting_(backend) {}

  id_index* entries_for(index_t count) { return memory_.reserve<id_index>(count); }

  /// The entries go to `entries` unless that is null.
  key_batch<Key> batch_of(const Key* keys, index_t count, id_index* entries, newcomer_rule rule) {
    const index_t cells = claim_cells(count);
    const index_t sighted = rule == newcomer_rule::count ? 2 * count : 0;
    auto* first =
        memory_.reserve<id_index>(sighted + 2 * count + cells + (Platform::on_host ? 0 : count + listing_cells(count)));
    id_index* lists = first + sighted;
    return {keys,          entries == nullptr ? lists : entries,
            lists + count, lists + 2 * count,
            cells,         sighted == 0 ? nullptr : memory_.as<std::uint64_t>()};
  }

  /// Lists the first position of each key that was not found and is due. The table stays as it is, in case they do not
  /// fit. There is at least one key.
  void list_missing(const table_arrays<Key>& table, const key_batch<Key>& batch, index_t count) {
    sight(table, batch, count, sighting_pass::read);
    if constexpr (Platform::on_host) {
      id_index missing = 0;
      for (id_index i = 0; i < count; ++i) {
        batch.listed[missing] = i;
        missing += batch.entries[i] == no_id ? 1 : 0;
      }
      const index_t cells = claim_cells(missing);
      std::fill_n(batch.claims, cells, no_id);
      const id_index* stop = std::remove_if(batch.listed, batch.listed + missing, [&](id_index i) {
        return claim_key<Platform>(batch.claims, cells, batch.keys, i).holder != i;
      });
      table.counters->listed = static_cast<id_index>(stop - batch.listed);
    } else {
      const first_positions firsts = firsts_of(batch);
      clear_claims(batch);
      claim_firsts<Platform>(backend(), batch.keys, count, firsts, batch.entries);
      list_firsts<Platform>(backend(), firsts, count, firsts.cells + count, firsts.cells, batch.listed,
                            &table.counters->listed);
    }
  }

  /// Once the listed keys are known to fit.
  void note_sightings(const table_arrays<Key>& table, const key_batch<Key>& batch, index_t count) {
    for (const sighting_pass pass : {sighting_pass::forget, sighting_pass::remember}) sight(table, batch, count, pass);
  }

  /// Leaves an entry only at each key's last position.
  void keep_last(const key_batch<Key>& batch, index_t count) {
    clear_claims(batch);
    for (const bool drop : {false, true})
      for_each_item<Platform>(backend(), count, keep_last_step<Platform, Key>{batch, drop});
  }

  /// Leaves an entry at each key's first position, and returns the chains that lead from there through the others, in
  /// an order that is the same in every run.
  const id_index* chain_repeats(const key_batch<Key>& batch, index_t count) {
    clear_claims(batch);
    if constexpr (Platform::on_host) {
      backend().fill(as_bytes(batch.listed), 0xff, count * sizeof(id_index));
      for_each_item<Platform>(backend(), count, chain_repeats_step<Platform, Key>{batch});
    } else {
      claim_firsts<Platform>(backend(), batch.keys, count, firsts_of(batch));
      const sorted_items sorted = sort_items<Platform>(sorting_, firsts_of(batch).as_keys(), count, count);
      for_each_item<Platform>(backend(), count, chain_sorted_step{sorted, batch.entries, batch.listed});
    }
    return batch.listed;
  }

 private:
  device_backend& backend() const { return *memory_.backend(); }
  static first_positions firsts_of(const key_batch<Key>& batch) { return {batch.claims, batch.claims + batch.cells}; }
  void sight(const table_arrays<Key>& table, const key_batch<Key>& batch, index_t count, sighting_pass pass) {
    if (batch.sightings != nullptr)
      for_each_item<Platform>(backend(), count, sighting_step<Platform, Key>{table, batch, pass});
  }
  void clear_claims(const key_batch<Key>& batch) {
    backend().fill(as_bytes(batch.claims), 0xff, batch.cells * sizeof(id_index));
  }

  buffer memory_;
  buffer sorting_;
};

}  // namespace meshax::detail
