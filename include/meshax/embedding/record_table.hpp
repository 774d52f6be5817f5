#pragma once

#include <array>
#include <memory>
#include <utility>

#include <meshax/embedding/held_batches.hpp>
#include <meshax/embedding/oldest_keys.hpp>
#include <meshax/embedding/table_options.hpp>
#include <meshax/embedding/table_steps.hpp>
#include <meshax/lookup/owners.hpp>
#include <meshax/lookup/table_push.hpp>
#include <meshax/primitives/move_rows.hpp>
#include <meshax/primitives/read_back.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// A hash table from keys to records of bytes. It orders the steps, and decides when to grow and what to evict.
template <class Platform, class Key>
class record_table {
 public:
  record_table(std::shared_ptr<cluster> all, device_context& on, index_t record_bytes, const table_options& options)
      : devices_(std::move(all)),
        device_(&on),
        record_bytes_(record_bytes),
        max_bytes_(options.max_bytes),
        evicts_(options.when_full == full_policy::evict),
        counters_(on.backend(), sizeof(table_counters)),
        slots_(on.backend()),
        keys_(on.backend()),
        records_(on.backend()),
        last_use_(on.backend()),
        scratch_(on.backend()) {
    require(options.capacity >= 0, "table_options::capacity is ", options.capacity, "; it cannot be negative");
    require(max_bytes_ != 0 || !evicts_, "table_options: a table that evicts needs max_bytes");
    if (max_bytes_ != 0) most_ = static_cast<index_t>(std::min<std::size_t>(max_bytes_ / bytes_a_key(), most_));
    require(most_ >= 1, "table_options::max_bytes is ", max_bytes_, ", but one key needs ", bytes_a_key());
    if (max_bytes_ != 0) {
      capped_ = on.notes().capped.lock();
      if (capped_ == nullptr) on.notes().capped = capped_ = std::make_shared<char>();
    }
    backend().fill(counters_.data(), 0, counters_.bytes());
    reserve(greater(options.capacity, lesser(most_, 16)));
  }

  void require_own() const { device_->require_own("the embedding table"); }

  device_context& device() const {
    require_own();
    return *device_;
  }
  device_backend& backend() const { return *device().backend(); }
  index_t capacity() const { return capacity_; }
  index_t max_size() const { return most_; }
  std::size_t bytes() const { return capacity_ * bytes_a_key(); }
  std::uint64_t evicted() const { return evicted_; }

  index_t size() {
    require_own();
    if (!size_is_exact_) size_ = read_back<Platform>(*device_, &counters()->size);
    size_is_exact_ = true;
    return size_;
  }

  void refuse_capture() const {
    backend().refuse_capture("a call on an embedding_table, which counts keys on the host and moves as it grows,");
  }

  /// Starts a new call in the order of use. A whole lookup counts as one, since a GPU fills its chunks in any order.
  table_arrays<Key> next_use() {
    refuse_capture();
    const served_batch* served = evicts_ ? serving() : nullptr;
    if (served == nullptr || std::exchange(lookup_, served->lookup) != served->lookup) ++now_;
    if (served == nullptr) return arrays();
    if (crowded_ == lookup_ && served->hides_table && !held_.holds(*served)) {
      throw table_full(concat("meshax: the embedding table of device ", device_->id(),
                              " is full: the keys of the lookup's legs do not fit together, since ", limit(),
                              "; raise max_bytes, or use smaller batches"));
    }
    held_.hold(*served);
    return arrays();
  }

  /// Throws if the ring gives this table's keys to other devices, where they would read as missing.
  void meet_ring(const ring_state& ring, bool inserts) {
    require_own();
    if (placement_.in_doubt(ring)) placement_.confirm(ring, keys_.data(), size());
    if (inserts) placement_.filled_by(ring);
  }

  /// Holds the batch of the lookup that is starting. If that `inserts` and cannot fit, it throws before any change.
  void expect_batch(bool inserts) {
    const served_batch* served = serving();
    if (served == nullptr || (!evicts_ && (!inserts || has_room_for(served->key_count())))) return;
    next_use();
    const held_batches::batch& batch = held_.hold(*served);
    if (inserts && batch.count <= most_ids) require_room(batch.keys.as<Key>(), batch.count);
  }

  /// Dates the keys' last uses, none later than `latest`. For a table that evicts.
  void set_last_uses(const Key* keys, const std::uint64_t* times, index_t count, std::uint64_t latest) {
    now_ = std::max(now_, latest);
    for_each_item<Platform>(backend(), count, mark_used_step<Key>{arrays(), keys, times});
  }

  void release(const batch_lease& lease) { held_.release(lease); }

  /// Whether `count` keys fit, whichever they are.
  bool has_room_for(index_t count) const {
    return size_ + count <= most_ || (evicts_ && held_.key_count() + count <= most_);
  }

  /// Throws table_full if `admit` would. It changes nothing but the order of use, and blocks unless has_room_for.
  void require_room(const Key* keys, index_t count) {
    if (count == 0 || has_room_for(count)) return;
    list_missing(keys, count);
    const index_t added = count_missing();
    if (size_ + added > most_) evictable(added);
  }

  /// Within the caller's own update in a push, it throws table_full if any device lacks the room for its step.
  void agree_on_step(const Key* keys, index_t count) {
    if (const running_push* push = device().notes().pushing) push->agree_on_step([&] { require_room(keys, count); });
  }

  table_arrays<Key> arrays() const {
    return {slots_.as<index_slot>(),       slot_count(), keys_.as<Key>(), records_.data(), record_bytes_,
            last_use_.as<std::uint64_t>(), now_};
  }

  void reserve(index_t keys) {
    require(keys <= most_, "embedding_table: room for ", keys, " keys was asked for, but ", limit());
    if (keys <= capacity_) return;
    refuse_capture();
    // Old and new arrays live side by side for a moment. One jump to the cap keeps that excess to a sixteenth.
    if (max_bytes_ != 0 && keys > most_ / 16) keys = most_;
    const auto allocate = [&](index_t count, std::size_t bytes) {
      return buffer(device_->backend(), byte_size(make_dims(count), bytes));
    };
    buffer slots = allocate(2 * keys, sizeof(index_slot));
    std::array grown{allocate(keys, sizeof(Key)), allocate(keys, record_bytes_),
                     allocate(evicts_ ? keys : 0, sizeof(std::uint64_t))};
    const std::array old{&keys_, &records_, &last_use_};
    for (std::size_t i = 0; i < old.size(); ++i) {
      if (size() > 0 && old[i]->bytes() > 0)
        backend().copy_bytes(grown[i].data(), old[i]->data(), old[i]->bytes() / capacity_ * size());
      *old[i] = std::move(grown[i]);
    }
    slots_ = std::move(slots);
    capacity_ = keys;
    rebuild_index();
  }

  void clear() {
    refuse_capture();
    backend().fill(counters_.data(), 0, counters_.bytes());
    size_ = 0;
    size_is_exact_ = true;
    placement_ = {};
    rebuild_index();
  }

  /// Each key's entry, or no_id. Valid until the next call.
  const id_index* locate(const Key* keys, index_t count) {
    meet_ring_of(keys, /*inserts=*/false);
    auto* entries = scratch_.reserve<id_index>(count);
    for_each_item<Platform>(backend(), count, locate_step<Key>{next_use(), keys, entries});
    return entries;
  }

  /// Gives every key an entry. `initialise(key, record, lane, lanes)` fills the `parts` parts of a new record.
  template <class Initialiser>
  key_batch<Key> admit(const Key* keys, index_t count, const Initialiser& initialise, index_t parts) {
    meet_ring_of(keys, /*inserts=*/true);
    const key_batch<Key> batch = list_missing(keys, count);
    if (count == 0) return batch;

    // A GPU is not waited for as long as the keys would fit even if all were new.
    index_t added = count;
    const std::uint64_t evicted_before = evicted_;
    if (Platform::on_host || size_ + count > capacity_) {
      added = count_missing();
      if (added == 0) return batch;
      make_room(added);
    } else {
      size_is_exact_ = false;
    }
    for_each_row<Platform>(backend(), added, parts, admit_step<Platform, Key, Initialiser>{arrays(), batch, initialise},
                           &counters()->listed);
    for_each_item<Platform>(backend(), count, finish_admission_step<Key>{arrays(), batch, evicted_ != evicted_before});
    size_ += added;
    return batch;
  }

  /// Leaves an entry only at each key's last position.
  void keep_last(const key_batch<Key>& batch, index_t count) {
    reset(batch);
    for (const bool drop : {false, true})
      for_each_item<Platform>(backend(), count, keep_last_step<Platform, Key>{batch, drop});
  }

  /// Leaves an entry at one position of each key, and returns the chains that lead from there through the others.
  const id_index* chain_repeats(const key_batch<Key>& batch, index_t count) {
    // The claims follow the list.
    backend().fill(as_bytes(batch.listed), 0xff, (count + (index_t{1} << batch.bits)) * sizeof(id_index));
    for_each_item<Platform>(backend(), count, chain_repeats_step<Platform, Key>{batch});
    return batch.listed;
  }

  /// Returns how many keys it removed. It has scratch and counters of its own, because it also runs within admit.
  index_t erase(const Key* keys, index_t count) {
    if (count == 0) return 0;
    const buffer scratch(device_->backend(), 4 * count * sizeof(id_index));
    const buffer tally = zeroed(sizeof(table_counters));
    auto* counted = tally.as<table_counters>();
    auto* lists = scratch.as<id_index>();
    const key_batch<Key> batch{keys, lists, lists + count, nullptr, 0, counted};
    const index_t before = size();
    for_each_item<Platform>(backend(), count, locate_step<Key>{arrays(), keys, batch.entries});
    for_each_item<Platform>(backend(), count, unlink_step<Platform, Key>{arrays(), batch});
    const index_t erased = read_back<Platform>(*device_, &counted->listed);
    if (erased == 0) return 0;

    size_ = before - erased;
    const compaction plan{batch.listed, static_cast<id_index>(size_), lists, lists + 2 * count, lists + 3 * count,
                          counted};
    for_each_item<Platform>(backend(), erased, pair_holes_step<Platform, Key>{arrays(), plan});
    const index_t moved = read_back<Platform>(*device_, &counted->movers);
    move_rows<Platform>(backend(), {{records_.data(), record_bytes_, plan.holes},
                                    {records_.data(), record_bytes_, plan.movers},
                                    moved,
                                    record_bytes_});
    for_each_item<Platform>(backend(), moved, fill_holes_step<Key>{arrays(), plan});
    backend().copy_bytes(as_bytes(&counters()->size), as_bytes(&counted->size), sizeof(id_index));
    erased_slots_ += erased;
    if (erased_slots_ > capacity_ / 2) rebuild_index();
    return erased;
  }

 private:
  table_counters* counters() const { return counters_.as<table_counters>(); }

  index_t slot_count() const { return 2 * capacity_; }

  std::size_t bytes_a_key() const {
    return 2 * sizeof(index_slot) + sizeof(Key) + record_bytes_ + (evicts_ ? sizeof(std::uint64_t) : 0);
  }

  std::string limit() const {
    return most_ == most_entries ? concat("a table holds at most ", most_, " keys on one device")
                                 : concat("max_bytes = ", max_bytes_, " holds ", most_, " keys");
  }

  buffer zeroed(std::size_t bytes) const {
    buffer result(device_->backend(), bytes);
    backend().fill(result.data(), 0, bytes);
    return result;
  }

  void reset(const key_batch<Key>& batch) {
    backend().fill(as_bytes(batch.claims), 0xff, sizeof(id_index) << batch.bits);
    backend().fill(as_bytes(&counters()->listed), 0, sizeof(id_index));
  }

  const served_batch* serving() const {
    const served_batch* served = device().notes().serving;
    return served != nullptr && served->ring.key_bytes == index_t{sizeof(Key)} ? served : nullptr;
  }

  /// The caller's own functor may pass the keys of a lookup or of a push on to this table.
  void meet_ring_of(const Key* keys, bool inserts) {
    const served_batch* served = serving();
    if (served != nullptr && served->chunk == as_bytes(keys)) meet_ring(served->ring, inserts);
    const running_push* push = device_->notes().pushing;
    if (push == nullptr || keys == nullptr) return;
    for (const pushed_sums& leg : push->legs) {
      if (leg.hides_table && leg.keys == as_bytes(keys) && leg.ring->key_bytes == index_t{sizeof(Key)})
        meet_ring(*leg.ring, inserts);
    }
  }

  key_batch<Key> list_missing(const Key* keys, index_t count) {
    const table_arrays<Key> table = next_use();
    const int bits = table_bits(count);
    auto* entries = scratch_.reserve<id_index>(2 * count + (index_t{1} << bits));
    const key_batch<Key> batch{keys, entries, entries + count, entries + 2 * count, bits, counters()};
    if (count == 0) return batch;
    reset(batch);
    for_each_item<Platform>(backend(), count, list_missing_step<Platform, Key>{table, batch});
    return batch;
  }

  /// How many keys list_missing found. Blocks.
  index_t count_missing() {
    const table_counters counted = read_back<Platform>(*device_, counters());
    size_ = counted.size;
    size_is_exact_ = true;
    return counted.listed;
  }

  void rebuild_index() {
    backend().fill(slots_.data(), 0xff, slots_.bytes());
    for_each_item<Platform>(backend(), size(), relink_step<Platform, Key>{arrays()});
    erased_slots_ = 0;
  }

  /// The keys that may go to make room for `added` more: not this call's, nor a held batch's. Throws if they are too
  /// few.
  oldest_keys<Platform, Key> evictable(index_t added) {
    if (!evicts_) {
      throw table_full(concat("meshax: the embedding table of device ", device_->id(), " is full: it has ", size_,
                              " keys, the batch brings ", added, " more, and ", limit(),
                              "; raise max_bytes, erase keys, or set when_full to evict"));
    }
    held_.for_each([&](const held_batches::batch& held) {
      for_each_item<Platform>(backend(), held.count, mark_used_step<Key>{arrays(), held.keys.as<Key>(), nullptr});
    });
    oldest_keys<Platform, Key> oldest(*device_, arrays(), size_);
    if (const index_t in_use = size_ - oldest.available() + added; in_use > most_) {
      throw table_full(concat("meshax: the embedding table of device ", device_->id(), " is full: it needs ", in_use,
                              " distinct keys at once, for this batch and any that await their push, but ", limit(),
                              "; raise max_bytes, use smaller batches, or drop routings that will not be pushed"));
    }
    return oldest;
  }

  /// Finding the oldest keys reads every entry, so they go in whole sixteenths of the table. That also makes the total
  /// for a batch the same, however it is cut into chunks.
  void make_room(index_t added) {
    const index_t needed = size_ + added;
    if (needed <= most_) {
      if (needed > capacity_) reserve(lesser(most_, greater(needed, 2 * capacity_)));
      return;
    }
    if (evicts_) reserve(most_);
    oldest_keys<Platform, Key> oldest = evictable(added);
    const auto evict = [&](oldest_keys<Platform, Key>& from) {
      const index_t count = lesser(from.available(), round_up(needed - most_, greater(1, most_ / 16)));
      const buffer picked = from.pick(count);
      evicted_ += erase(picked.as<Key>(), count);
    };
    buffer times(device_->backend());
    if (const table_arrays<Key> spared = sparing_other_legs(times); times.bytes() != 0) {
      oldest_keys<Platform, Key> others(*device_, spared, size_);
      if (others.available() >= needed - most_) return evict(others);
      crowded_ = lookup_;
    }
    evict(oldest);
  }

  /// Another leg's functor may yet call this table. Its keys count as used in `times`, a copy of the order of use,
  /// since they may just as well be another table's. That stays empty if there is no such leg.
  table_arrays<Key> sparing_other_legs(buffer& times) {
    table_arrays<Key> table = arrays();
    const served_batch* served = serving();
    if (served == nullptr) return table;
    for (const served_batch* leg = served->next_leg; leg != served; leg = leg->next_leg) {
      const index_t count = leg->key_count();
      if (!leg->hides_table || leg->ring.key_bytes != index_t{sizeof(Key)} || count == 0 || held_.holds(*leg)) continue;
      if (times.bytes() == 0) {
        times = buffer(device_->backend(), last_use_.bytes());
        backend().copy_bytes(times.data(), last_use_.data(), size_ * sizeof(std::uint64_t));
        table.last_use = times.as<std::uint64_t>();
      }
      const buffer keys(device_->backend(), count * sizeof(Key));
      leg->copy_keys(keys.data());
      for_each_item<Platform>(backend(), count, mark_used_step<Key>{table, keys.as<Key>(), nullptr});
    }
    return table;
  }

  std::shared_ptr<cluster> devices_;
  device_context* device_;
  index_t record_bytes_;
  std::size_t max_bytes_;
  bool evicts_;
  index_t most_ = most_entries;
  index_t capacity_ = 0;
  index_t size_ = 0;  // or a bound on it
  bool size_is_exact_ = true;
  index_t erased_slots_ = 0;  // a bound
  std::uint64_t now_ = 0;
  std::uint64_t lookup_ = 0;   // the latest that called
  std::uint64_t crowded_ = 0;  // the latest that left no room to spare its other legs' keys
  std::uint64_t evicted_ = 0;
  std::shared_ptr<char> capped_;
  held_batches held_;
  key_placement placement_;
  buffer counters_;
  buffer slots_;
  buffer keys_;
  buffer records_;
  buffer last_use_;
  buffer scratch_;
};

}  // namespace meshax::detail
