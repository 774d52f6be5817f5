#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <meshax/embedding/table/clocks.hpp>
#include <meshax/embedding/table/held_batches.hpp>
#include <meshax/embedding/table/removal.hpp>
#include <meshax/embedding/table/table_steps.hpp>
#include <meshax/embedding/table_options.hpp>
#include <meshax/lookup/table_push.hpp>

namespace meshax::detail {

/// The lookup whose functor is running on the device, if its keys are of this type.
template <class Key>
const served_batch* batch_being_served(device_context& device) {
  const served_batch* served = notes_of(device).serving;
  return served != nullptr && served->ring.key_bytes == index_t{sizeof(Key)} ? served : nullptr;
}

/// A table's clocks, the batches that it holds, and its plans for the keys that go.
template <class Platform, class Key>
class use_order {
 public:
  use_order(device_context& device, const table_options& options)
      : device_(&device),
        life_(static_cast<std::int32_t>(options.expire_after)),
        by_frequency_(options.when_full == full_policy::evict_least_frequent),
        least_span_(options.capacity) {}

  use_clocks clocks;

  /// For a collection, which holds batches for all its tables: it calls `protect` on this table's keys in them.
  std::function<void(const table_arrays<Key>&)> protect_others;

  bool expires() const { return life_ != 0; }

  key_uses uses_in(const segmented_rows& rows) const {
    return {rows, clocks.now, static_cast<std::uint32_t>(clocks.step), static_cast<std::uint32_t>(clocks.era)};
  }

  /// Starts a new call, and holds the batch that it serves. A whole lookup counts as one call, whatever its chunks.
  /// Returns false if another leg of that lookup may have evicted the batch's keys.
  bool start_call(const served_batch* served) {
    if (served == nullptr || std::exchange(lookup_, served->lookup) != served->lookup) ++clocks.now;
    if (served == nullptr) return true;
    if (crowded_ == lookup_ && served->hides_table && !held_.holds(*served)) return false;
    held_.hold(*served);
    return true;
  }

  void release(const batch_lease& lease) { held_.release(lease); }

  /// A bound on the keys that cannot go.
  index_t held_keys() const { return held_.key_count(); }

  /// The eviction of `excess` keys. They are not the `count` of this call, nor a held batch's.
  removal<Key> eviction(const table_arrays<Key>& table, index_t size, index_t excess, index_t count) {
    const served_batch* served = batch_being_served<Key>(*device_);
    if (served != nullptr && !served->hides_table && served->key_count() == count)
      held_.note_protected(*served, clocks.now);
    protect_held(table);
    return {table,  size,
            excess, key_window::of(clocks.eviction_hand, looked_at * excess, size),
            0,      by_frequency_ ? 1U : 0U};
  }

  /// The index has room for that many keys. It does not shrink, so the most says what a range of hashes costs.
  void note_span(index_t keys) {
    if (expires()) clocks.peak = greater(static_cast<index_t>(clocks.peak), keys);
  }

  /// A lookup may have inserted that many keys, which expiry has to keep up with.
  void note_brought(index_t count) {
    if (expires()) clocks.brought += count;
  }

  void note_cleared(index_t keys) {
    note_span(keys);
    clocks.brought = 0;
  }

  /// The expiry at the end of a step of `count` keys, if any key can be due. The hand goes round in an eighth of their
  /// life, unless that would cost much more than the step and its lookups.
  std::optional<removal<Key>> expiry(const table_arrays<Key>& table, index_t size, index_t count) {
    note_span(size);
    const index_t work = greater(count, static_cast<index_t>(std::exchange(clocks.brought, 0)));
    if (size == 0 || clocks.step <= static_cast<std::uint64_t>(life_)) return std::nullopt;
    const index_t span = greater(static_cast<index_t>(clocks.peak), least_span_);
    const index_t wanted = greater(2 * key_window::group_keys, lesser(looked_at * span / life_, 2 * work));
    const key_window window = key_window::of(clocks.expiry_hand, wanted, size <= wanted ? 0 : span);
    protect_held(table);
    const index_t quota = window.is_whole() ? size : window.groups * (key_window::group_keys * 5 / 4);
    return removal<Key>{table, size, quota, window, life_};
  }

  /// Those keys are going, from a table that holds `most`.
  void note(const removal<Key>& job, index_t most) {
    (job.life != 0 ? clocks.expiry_hand : clocks.eviction_hand) = job.window.next_hand();
    if (!by_frequency_ || job.life != 0) return;
    clocks.evicted_in_era += job.found;
    if (clocks.evicted_in_era < turnovers_an_era * most) return;
    clocks.evicted_in_era = 0;
    ++clocks.era;
  }

  /// Another leg's functor may yet call this table. Its keys are spared during `choose`, but do not count as used,
  /// since they may just as well be another table's. Returns false, with no call, if there is no such leg.
  bool sparing_other_legs(const table_arrays<Key>& table, function_ref<void()> choose) {
    const served_batch* served = batch_being_served<Key>(*device_);
    if (served == nullptr) return false;
    std::vector<buffer> spared;
    for (const served_batch* leg = served->next_leg; leg != served; leg = leg->next_leg) {
      const index_t count = leg->key_count();
      if (!leg->hides_table || leg->ring.key_bytes != index_t{sizeof(Key)} || count == 0 || held_.holds(*leg)) continue;
      leg->copy_keys(spared.emplace_back(device_->backend(), count * sizeof(Key)).data());
    }
    if (spared.empty()) return false;
    const auto mark = [&](protection how) {
      for (const buffer& keys : spared)
        protect<Platform>(*device_->backend(), table, keys.as<Key>(), static_cast<index_t>(keys.bytes() / sizeof(Key)),
                          how);
    };
    mark(protection::spare);
    try {
      choose();
    } catch (...) {
      mark(protection::stop_sparing);
      throw;
    }
    mark(protection::stop_sparing);
    return true;
  }

  /// The present lookup has left no room to spare them.
  void note_crowded() { crowded_ = lookup_; }

 private:
  static constexpr index_t looked_at = 8;  // keys for each that goes
  static constexpr std::uint64_t turnovers_an_era = 8;

  void protect_held(const table_arrays<Key>& table) {
    held_.for_each_unprotected(clocks.now, [&](const held_batches::batch& held) {
      protect<Platform>(*device_->backend(), table, held.keys.as<Key>(), held.count);
    });
    if (protect_others) protect_others(table);
  }

  device_context* device_;
  std::int32_t life_;
  bool by_frequency_;
  index_t least_span_;
  std::uint64_t lookup_ = 0;   // the latest that called
  std::uint64_t crowded_ = 0;  // the latest that left no room to spare its other legs' keys
  held_batches held_;
};

}  // namespace meshax::detail
