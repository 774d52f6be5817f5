#pragma once

#include <meshax/embedding/table_steps.hpp>
#include <meshax/primitives/first_keys.hpp>

namespace meshax::detail {

/// The scratch memory of a table's calls, and the passes that find the new and the repeated keys of a batch.
template <class Platform, class Key>
class batch_scratch {
 public:
  explicit batch_scratch(const std::shared_ptr<device_backend>& backend) : memory_(backend), sorting_(backend) {}

  id_index* entries_for(index_t count) { return memory_.reserve<id_index>(count); }

  /// Locates the keys and lists each missing one's first position. The entries go to `entries` unless that is null.
  key_batch<Key> list_missing(const table_arrays<Key>& table, const Key* keys, index_t count, id_index* entries,
                              table_counters* counters) {
    const index_t cells = claim_cells(count);
    auto* lists = memory_.reserve<id_index>(2 * count + cells + (Platform::on_host ? 0 : count + listing_cells(count)));
    const key_batch<Key> batch{keys,    entries == nullptr ? lists : entries, lists + count, lists + 2 * count, cells,
                               counters};
    if (count == 0) return batch;
    clear_claims(batch);
    if constexpr (Platform::on_host) {
      counters->listed = 0;
      for_each_item<Platform>(backend(), count, list_missing_step<Platform, Key>{table, batch});
    } else {
      const first_positions firsts = firsts_of(batch);
      for_each_item<Platform>(backend(), count, locate_step<Key>{table, keys, batch.entries});
      claim_firsts<Platform>(backend(), keys, count, firsts, batch.entries);
      list_firsts<Platform>(backend(), firsts, count, firsts.cells + count, firsts.cells, batch.listed,
                            &counters->listed);
    }
    return batch;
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
  void clear_claims(const key_batch<Key>& batch) {
    backend().fill(as_bytes(batch.claims), 0xff, batch.cells * sizeof(id_index));
  }

  buffer memory_;
  buffer sorting_;
};

}  // namespace meshax::detail
