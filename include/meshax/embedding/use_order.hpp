#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include <meshax/embedding/held_batches.hpp>
#include <meshax/embedding/oldest_keys.hpp>
#include <meshax/embedding/table_steps.hpp>
#include <meshax/lookup/table_push.hpp>

namespace meshax::detail {

/// The lookup whose functor is running on the device, if its keys are of this type.
template <class Key>
const served_batch* batch_being_served(device_context& device) {
  const served_batch* served = notes_of(device).serving;
  return served != nullptr && served->ring.key_bytes == index_t{sizeof(Key)} ? served : nullptr;
}

/// A table as it is, when more keys have to fit.
template <class Key>
struct crowded_table {
  table_arrays<Key> arrays;
  index_t size;
  index_t most;
  std::string limit;  // says why that is the most
};

/// An evicting table's clock, the batches that it holds, and its choice of the keys that go.
template <class Platform, class Key>
class use_order {
 public:
  explicit use_order(device_context& device) : device_(&device) {}

  std::uint64_t now() const { return now_; }
  void advance_to(std::uint64_t time) { now_ = std::max(now_, time); }

  /// Starts a new call, and holds the batch that it serves. A whole lookup counts as one call, whatever its chunks.
  /// Returns false if another leg of that lookup may have evicted the batch's keys.
  bool start_call(const served_batch* served) {
    if (served == nullptr || std::exchange(lookup_, served->lookup) != served->lookup) ++now_;
    if (served == nullptr) return true;
    if (crowded_ == lookup_ && served->hides_table && !held_.holds(*served)) return false;
    held_.hold(*served);
    return true;
  }

  void release(const batch_lease& lease) { held_.release(lease); }

  /// A bound on the keys that cannot go.
  index_t held_keys() const { return held_.key_count(); }

  /// The keys that may go to make room for `added` more: not this call's, nor a held batch's. Throws if they are too
  /// few.
  oldest_keys<Platform, Key> evictable(const crowded_table<Key>& table, index_t added) {
    held_.for_each([&](const held_batches::batch& held) { mark_used(table.arrays, held.keys, held.count); });
    oldest_keys<Platform, Key> oldest(*device_, table.arrays, table.size);
    if (const index_t in_use = table.size - oldest.available() + added; in_use > table.most) {
      throw table_full(concat("meshax: the embedding table of device ", device_->id(), " is full: it needs ", in_use,
                              " distinct keys at once, for this batch and any that await their push, but ", table.limit,
                              "; raise max_bytes, use smaller batches, or drop routings that will not be pushed"));
    }
    return oldest;
  }

  /// The keys to evict. Finding them reads every entry, so they go in whole sixteenths of the table. That also makes
  /// the total for a batch the same, however it is cut into chunks.
  buffer choose(const crowded_table<Key>& table, index_t added) {
    const index_t excess = table.size + added - table.most;
    const auto pick = [&](oldest_keys<Platform, Key>& from) {
      return from.pick(lesser(from.available(), round_up(excess, greater(1, table.most / 16))));
    };
    oldest_keys<Platform, Key> oldest = evictable(table, added);
    buffer times(device_->backend());
    if (const table_arrays<Key> spared = sparing_other_legs(table, times); times.bytes() != 0) {
      oldest_keys<Platform, Key> others(*device_, spared, table.size);
      if (others.available() >= excess) return pick(others);
      crowded_ = lookup_;
    }
    return pick(oldest);
  }

 private:
  void mark_used(const table_arrays<Key>& table, const buffer& keys, index_t count) const {
    for_each_item<Platform>(*device_->backend(), count, mark_used_step<Key>{table, keys.as<Key>(), nullptr});
  }

  /// Another leg's functor may yet call this table. Its keys count as used in `times`, a copy of the order of use,
  /// since they may just as well be another table's. That stays empty if there is no such leg.
  table_arrays<Key> sparing_other_legs(const crowded_table<Key>& table, buffer& times) const {
    table_arrays<Key> spared = table.arrays;
    const served_batch* served = batch_being_served<Key>(*device_);
    if (served == nullptr) return spared;
    for (const served_batch* leg = served->next_leg; leg != served; leg = leg->next_leg) {
      const index_t count = leg->key_count();
      if (!leg->hides_table || leg->ring.key_bytes != index_t{sizeof(Key)} || count == 0 || held_.holds(*leg)) continue;
      if (times.bytes() == 0) {
        times = buffer(device_->backend(), table.size * sizeof(std::uint64_t));
        device_->backend()->copy_bytes(times.data(), as_bytes(table.arrays.last_use), times.bytes());
        spared.last_use = times.as<std::uint64_t>();
      }
      const buffer keys(device_->backend(), count * sizeof(Key));
      leg->copy_keys(keys.data());
      mark_used(spared, keys, count);
    }
    return spared;
  }

  device_context* device_;
  std::uint64_t now_ = 0;
  std::uint64_t lookup_ = 0;   // the latest that called
  std::uint64_t crowded_ = 0;  // the latest that left no room to spare its other legs' keys
  held_batches held_;
};

}  // namespace meshax::detail
