#pragma once

// On a CPU, finds a batch's distinct keys. It takes a table at a time, so that its search stays in the cache.

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/embedding/collection/cpu/key_numbers.hpp>

namespace meshax::detail {

inline index_t ids_of_features(const batch_state& batch, std::span<const id_index> features) {
  index_t count = 0;
  for (const id_index f : features) count += batch.first_ids[f + 1] - batch.first_ids[f];
  return count;
}

/// Calls `f(slot, features)` for the tables whose keys are numbered `early`, as the batch is read, or for the others.
/// Those are the hashed tables with so many ids that it pays to look only for the distinct ones.
template <class F>
void for_each_table(const batch_state& batch, bool early, const F& f) {
  constexpr index_t many_ids = 4096;
  const plan_arrays& plan = batch.plan->on_host;
  for_each_slot(plan, [&](index_t slot, std::span<const id_index> features) {
    if ((!plan.slots[slot].declared && ids_of_features(batch, features) >= many_ids) == early) f(slot, features);
  });
}

/// What a batch keeps of the ids of hashed tables.
template <class Key>
struct kept_ids {
  interval* numbers;  // of each slot's keys; empty unless they are numbered early
  Key* copies;        // of the other tables' ids, in their places
  Key* keys;          // by number

  static index_t bytes(const batch_state& batch) {
    return batch.plan->on_host.slot_count * index_t{sizeof(interval)} +
           (batch.ids + key_numbers<Key>::room_for(batch.ids)) * index_t{sizeof(Key)};
  }

  static kept_ids of(const batch_state& batch) {
    auto* numbers = batch.given_ids.as<interval>();
    auto* copies = reinterpret_cast<Key*>(numbers + batch.plan->on_host.slot_count);
    return {numbers, copies, copies + batch.ids + 1};
  }
};

/// A batch's distinct keys, table by table, between the count and their move to the bins.
template <class Key>
class distinct_keys {
 public:
  explicit distinct_keys(const std::shared_ptr<device_backend>& backend)
      : numbers_(backend), keys_(backend), bins_(backend) {}

  /// Fills the kept_ids of a batch that has been read, and the links of the tables that are numbered early.
  template <class Id>
  void keep_hashed(batch_state& batch, const Id* ids) {
    const plan_arrays& plan = batch.plan->on_host;
    batch.given_ids.reserve<std::byte>(kept_ids<Key>::bytes(batch));
    const auto kept = kept_ids<Key>::of(batch);
    std::fill_n(kept.numbers, plan.slot_count, interval{0, 0});
    id_index total = 0;
    for_each_table(batch, /*early=*/true, [&](index_t slot, std::span<const id_index> features) {
      Key* keys = key_numbers<Key>::list_in(kept.keys - 1);
      const id_index stop = number(batch, features, ids, plan.features[features[0]].padding, keys, total);
      kept.numbers[slot] = {std::exchange(total, stop), stop};
    });
    for (index_t f = 0; f < plan.feature_count; ++f) {
      if (plan.features[f].rows != 0 || kept.numbers[plan.features[f].slot].size() > 0) continue;
      std::transform(ids + batch.first_ids[f], ids + batch.first_ids[f + 1], kept.copies + batch.first_ids[f],
                     [](Id id) { return static_cast<Key>(id); });
    }
  }

  /// Fills the rest of the batch's links, and returns the count in each bin.
  const std::vector<index_t>& count(batch_state& batch) {
    const plan_arrays& plan = batch.plan->on_host;
    Key* keys = key_numbers<Key>::list_in(keys_.reserve<Key>(key_numbers<Key>::room_for(batch.ids)));
    auto* bins = bins_.reserve<id_index>(batch.ids);
    counts_.assign(plan.bins(), 0);
    id_index total = 0;
    const auto bin_keys = [&](index_t slot, index_t stop, const auto& owner) {
      const index_t first = total;
      const auto first_bin = static_cast<id_index>(plan.bin_of(slot, 0));
      const auto step = static_cast<id_index>(plan.sharded);
      for (index_t k = first; k < stop; ++k) bins[k] = first_bin + owner(k) * step;
      for (index_t k = first; k < stop; ++k) ++counts_[bins[k]];
      total = static_cast<id_index>(stop);
    };
    const auto bin_hashed = [&](index_t slot, index_t stop) {
      const row_spread spread{plan.shards_of(slot)};
      bin_keys(slot, stop, [=](index_t k) { return owner_of(keys[k], /*declared=*/false, spread); });
    };
    for_each_table(batch, /*early=*/true, [&](index_t slot, std::span<const id_index> /*features*/) {
      const auto kept = kept_ids<Key>::of(batch);
      std::copy_n(kept.keys + total, kept.numbers[slot].size(), keys + total);
      bin_hashed(slot, kept.numbers[slot].stop);
    });
    for_each_table(batch, /*early=*/false, [&](index_t slot, std::span<const id_index> features) {
      const feature_facts& facts = plan.features[features[0]];
      if (facts.rows == 0)
        return bin_hashed(slot, number(batch, features, kept_ids<Key>::of(batch).copies, facts.padding, keys, total));
      const row_codes codes({plan.shards_of(slot)});
      const id_index stop = number(batch, features, batch.codes.as<id_index>(), no_id, keys, total);
      bin_keys(slot, stop, [=](index_t k) {
        const auto code = static_cast<id_index>(keys[k]);
        keys[k] = static_cast<Key>(codes.id(code));
        return codes.owner(code);
      });
    });
    return counts_;
  }

  /// Fills the batch's keys and their rows' places.
  void place(batch_state& batch) {
    const piece_layout& pieces = batch.host_pieces;
    struct cursor {
      index_t key;
      index_t place;
      index_t width;
    };
    std::vector<cursor> cursors(pieces.plan.bins());
    for (index_t bin = 0; bin < std::ssize(cursors); ++bin) {
      cursors[bin] = {pieces[piece_layout::wanted_starts][bin], pieces[piece_layout::wanted_places][bin],
                      pieces.plan.slots[pieces.plan.slot_of(bin)].width};
    }
    const index_t total = batch.wanted();
    const Key* numbered = keys_.as<Key>() + 1;
    Key* keys = batch.keys.reserve<Key>(total);
    auto* rows = batch.key_rows.reserve<key_row>(total);
    const id_index* bins = bins_.as<id_index>();
    for (index_t k = 0; k < total; ++k) {
      cursor& at = cursors[bins[k]];
      const cursor now = at;
      at.key = now.key + 1;
      at.place = now.place + now.width;
      keys[now.key] = numbered[k];
      rows[k] = key_row::of(now.place, now.width);
    }
  }

 private:
  /// Fills the links of one table's features with numbers from `first` on, and returns the next number.
  template <class Given>
  id_index number(batch_state& batch, std::span<const id_index> features, const Given* given, std::int64_t padding,
                  Key* keys, id_index first) {
    ranges_.clear();
    for (const id_index f : features) ranges_.push_back({batch.first_ids[f], batch.first_ids[f + 1]});
    const auto skipped = static_cast<Key>(padding);
    return numbers_.number(given, ranges_, batch.plan->on_host.features[features[0]].has_padding ? &skipped : nullptr,
                           batch.links.reserve<id_index>(batch.ids), keys, first);
  }

  key_numbers<Key> numbers_;
  buffer keys_;
  buffer bins_;
  std::vector<interval> ranges_;
  std::vector<index_t> counts_;
};

}  // namespace meshax::detail
