#pragma once

#include <array>
#include <memory>
#include <utility>

#include <meshax/embedding/batch_scratch.hpp>
#include <meshax/embedding/erase_keys.hpp>
#include <meshax/embedding/table_gauge.hpp>
#include <meshax/embedding/table_options.hpp>
#include <meshax/embedding/use_order.hpp>
#include <meshax/lookup/owners.hpp>
#include <meshax/lookup/table_push.hpp>
#include <meshax/primitives/read_back.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// A hash table from keys to records of bytes. It orders the steps, and decides when to grow and when to evict.
template <class Platform, class Key>
class record_table {
 public:
  record_table(std::shared_ptr<cluster> all, device_context& on, index_t record_bytes, const table_options& options)
      : devices_(std::move(all)),
        device_(&on),
        record_bytes_(record_bytes),
        max_bytes_(options.max_bytes),
        evicts_(options.when_full == full_policy::evict),
        gauge_(std::make_shared<table_gauge>(on.backend())),
        order_(on),
        slots_(on.backend()),
        keys_(on.backend()),
        records_(on.backend()),
        last_use_(on.backend()),
        scratch_(on.backend()) {
    require(options.capacity >= 0, "table_options::capacity is ", options.capacity, "; it cannot be negative");
    require(max_bytes_ != 0 || !evicts_, "table_options: a table that evicts needs max_bytes");
    if (max_bytes_ != 0) most_ = static_cast<index_t>(std::min<std::size_t>(max_bytes_ / bytes_a_key(), most_));
    require(most_ >= 1, "table_options::max_bytes is ", max_bytes_, ", but one key needs ", bytes_a_key());
    gauge_->most = most_;
    gauge_->evicts = evicts_;
    if (max_bytes_ != 0) note_capped_table(on, gauge_);
    backend().fill(as_bytes(counters()), 0, sizeof(table_counters));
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
    if (!gauge_->exact) count_missing();
    return gauge_->size;
  }

  void refuse_capture() const {
    backend().refuse_capture("a call on an embedding_table, which counts keys on the host and moves as it grows,");
  }

  /// Starts a new call in the order of use.
  table_arrays<Key> next_use() {
    refuse_capture();
    if (!order_.start_call(evicts_ ? serving() : nullptr)) {
      throw table_full(concat("meshax: the embedding table of device ", device_->id(),
                              " is full: the keys of the lookup's legs do not fit together, since ", limit(),
                              "; raise max_bytes, or use smaller batches"));
    }
    return arrays();
  }

  /// Throws if the ring gives this table's keys to other devices, where they would read as missing.
  void meet_ring(const ring_state& ring, bool inserts) {
    require_own();
    if (placement_.in_doubt(ring)) placement_.confirm(ring, keys_.data(), size());
    if (inserts) placement_.filled_by(ring);
  }

  /// Holds the batch of the lookup that is starting.
  void expect_batch() {
    if (evicts_) next_use();
  }

  /// Dates the keys' last uses, none later than `latest`. For a table that evicts.
  void set_last_uses(const Key* keys, const std::uint64_t* times, index_t count, std::uint64_t latest) {
    order_.advance_to(latest);
    for_each_item<Platform>(backend(), count, mark_used_step<Key>{arrays(), keys, times});
  }

  void release(const batch_lease& lease) { order_.release(lease); }

  /// Whether `count` keys fit, whichever they are.
  bool has_room_for(index_t count) const {
    return gauge_->size + count <= most_ || (evicts_ && order_.held_keys() + count <= most_);
  }

  /// Whether the table is known to have all of these keys.
  bool has_all(const arrived_keys& arrived) const {
    const kept_entries& kept = arrived.routing->entries_in(gauge_, arrived.order);
    return kept.version == version_ && kept.complete;
  }

  /// Throws table_full if `admit` would. It changes nothing but the order of use, and blocks unless has_room_for.
  void require_room(const Key* keys, index_t count) {
    if (count == 0 || has_room_for(count)) return;
    scratch_.list_missing(next_use(), keys, count, nullptr, counters());
    const index_t added = count_missing();
    if (gauge_->size + added > most_) order_.evictable(crowded(added), added);
  }

  /// Within the caller's own update in a push, it throws table_full if any device lacks the room for its step.
  void agree_on_step(const Key* keys, index_t count) {
    if (const running_push* push = notes_of(device()).pushing) push->agree_on_step([&] { require_room(keys, count); });
  }

  table_arrays<Key> arrays() const {
    return {slots_.as<index_slot>(),       slot_count(), keys_.as<Key>(), records_.data(), record_bytes_,
            last_use_.as<std::uint64_t>(), order_.now()};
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
    backend().fill(as_bytes(counters()), 0, sizeof(table_counters));
    gauge_->size = 0;
    gauge_->exact = true;
    ++version_;
    ++clears_;
    placement_ = {};
    rebuild_index();
  }

  /// Each key's entry, or no_id. They go to `entries` or, if that is null, are valid until the next call.
  const id_index* locate(const Key* keys, index_t count, id_index* entries = nullptr) {
    meet_ring_of(keys, /*inserts=*/false);
    if (entries == nullptr) entries = scratch_.entries_for(count);
    for_each_item<Platform>(backend(), count, locate_step<Key>{next_use(), keys, entries});
    return entries;
  }

  /// Gives every key an entry. `initialise(key, record, lane, lanes)` fills the `parts` parts of a new record.
  template <class Initialiser>
  key_batch<Key> admit(const Key* keys, index_t count, const Initialiser& initialise, index_t parts,
                       id_index* entries = nullptr) {
    meet_ring_of(keys, /*inserts=*/true);
    const key_batch<Key> batch = scratch_.list_missing(next_use(), keys, count, entries, counters());
    if (count == 0) return batch;

    // A GPU is not waited for as long as the keys would fit even if all were new.
    index_t added = count;
    const std::uint64_t evicted_before = evicted_;
    if (Platform::on_host || gauge_->size + count > capacity_) {
      added = count_missing();
      if (added == 0) return batch;
      make_room(added);
    } else {
      gauge_->exact = false;
      if (!std::exchange(gauge_->awaited, true)) device_->later().add(gauge_);
    }
    for_each_row<Platform>(backend(), added, parts, admit_step<Platform, Key, Initialiser>{arrays(), batch, initialise},
                           &counters()->listed);
    for_each_item<Platform>(backend(), count, finish_admission_step<Key>{arrays(), batch, evicted_ != evicted_before});
    gauge_->size += added;
    return batch;
  }

  /// The entries of a routing's keys, which stay with it until entries move. `find(keys, count, entries)` is `locate`
  /// or, if it `inserts`, `admit`.
  template <class Find>
  const id_index* entries_of(const arrived_keys& arrived, bool inserts, bool afresh, const Find& find) {
    kept_entries& kept = arrived.routing->entries_in(gauge_, arrived.order);
    if (afresh || kept.version != version_ || (inserts && !kept.complete)) {
      kept.version = 0;
      find(reinterpret_cast<const Key*>(arrived.keys), arrived.count, kept.entries.reserve<id_index>(arrived.count));
      kept.version = version_;
      kept.complete = inserts;
    }
    return kept.entries.as<id_index>();
  }

  /// A call that uses these entries.
  void use_entries(const id_index* entries, index_t count) {
    const table_arrays<Key> table = next_use();
    if (evicts_) for_each_item<Platform>(backend(), count, mark_entries_step<Key>{table, entries});
  }

  batch_scratch<Platform, Key>& scratch() { return scratch_; }

  /// Returns how many keys it removed.
  index_t erase(const Key* keys, index_t count) {
    if (count == 0) return 0;
    // A late read must neither throw nor report the size while the entries are half moved.
    while (!device().later().empty()) device_->synchronize();
    const index_t before = size();
    ++version_;
    const index_t erased = erase_keys<Platform>(*device_, arrays(), before, counters(), keys, count);
    gauge_->size = before - erased;
    erased_slots_ += erased;
    if (erased_slots_ > capacity_ / 2) rebuild_index();
    return erased;
  }

  // For a collection, whose kernels insert into all its tables at once.

  table_counters* counters() const { return gauge_->counters.as<table_counters>(); }
  std::uint64_t version() const { return version_; }
  std::uint64_t clears() const { return clears_; }

  /// Whether `count` new keys would fit with none evicted, as far as the host knows.
  bool is_under_cap(index_t count) const { return gauge_->size + count <= most_; }

  /// Makes room for that many.
  void set_aside(index_t count) {
    if (gauge_->size + count > capacity_) reserve(lesser(most_, greater(gauge_->size + count, 2 * capacity_)));
    gauge_->size += count;
    gauge_->exact = false;
  }

  /// What the counters hold after all the work so far.
  void learn_size(index_t size) {
    gauge_->size = size;
    gauge_->exact = true;
  }

 private:
  index_t slot_count() const { return 2 * capacity_; }

  std::size_t bytes_a_key() const {
    return 2 * sizeof(index_slot) + sizeof(Key) + record_bytes_ + (evicts_ ? sizeof(std::uint64_t) : 0);
  }

  std::string limit() const {
    return most_ == most_entries ? concat("a table holds at most ", most_, " keys on one device")
                                 : concat("max_bytes = ", max_bytes_, " holds ", most_, " keys");
  }

  const served_batch* serving() const { return batch_being_served<Key>(device()); }

  /// The caller's own functor may pass the keys of a lookup or of a push on to this table.
  void meet_ring_of(const Key* keys, bool inserts) {
    const served_batch* served = serving();
    if (served != nullptr && served->chunk == as_bytes(keys)) meet_ring(served->ring, inserts);
    const running_push* push = notes_of(*device_).pushing;
    if (push == nullptr || keys == nullptr) return;
    for (const pushed_sums& leg : push->legs) {
      if (leg.hides_table && leg.keys == as_bytes(keys) && leg.ring->key_bytes == index_t{sizeof(Key)})
        meet_ring(*leg.ring, inserts);
    }
  }

  /// How many keys list_missing found. Blocks.
  index_t count_missing() {
    const table_counters counted = read_back<Platform>(*device_, counters());
    gauge_->size = counted.size;
    gauge_->exact = true;
    return counted.listed;
  }

  void rebuild_index() {
    backend().fill(slots_.data(), 0xff, slots_.bytes());
    for_each_item<Platform>(backend(), size(), relink_step<Platform, Key>{arrays()});
    erased_slots_ = 0;
  }

  /// For `added` keys that do not fit. Throws unless the table evicts.
  crowded_table<Key> crowded(index_t added) const {
    if (evicts_) return {arrays(), gauge_->size, most_, limit()};
    throw table_full(concat("meshax: the embedding table of device ", device_->id(), " is full: it has ", gauge_->size,
                            " keys, the batch brings ", added, " more, and ", limit(),
                            "; raise max_bytes, erase keys, or set when_full to evict"));
  }

  void make_room(index_t added) {
    const index_t needed = gauge_->size + added;
    if (needed <= most_) {
      if (needed > capacity_) reserve(lesser(most_, greater(needed, 2 * capacity_)));
      return;
    }
    if (evicts_) reserve(most_);
    const buffer picked = order_.choose(crowded(added), added);
    evicted_ += erase(picked.as<Key>(), static_cast<index_t>(picked.bytes() / sizeof(Key)));
  }

  std::shared_ptr<cluster> devices_;
  device_context* device_;
  index_t record_bytes_;
  std::size_t max_bytes_;
  bool evicts_;
  index_t most_ = most_entries;
  index_t capacity_ = 0;
  index_t erased_slots_ = 0;   // a bound
  std::uint64_t version_ = 1;  // changes when entries move
  std::uint64_t clears_ = 0;
  std::uint64_t evicted_ = 0;
  std::shared_ptr<table_gauge> gauge_;
  use_order<Platform, Key> order_;
  key_placement placement_;
  buffer slots_;
  buffer keys_;
  buffer records_;
  buffer last_use_;
  batch_scratch<Platform, Key> scratch_;
};

}  // namespace meshax::detail
