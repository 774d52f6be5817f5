#pragma once

#include <memory>
#include <utility>

#include <meshax/embedding/table/batch_scratch.hpp>
#include <meshax/embedding/table/key_remover.hpp>
#include <meshax/embedding/table/record_table.hpp>
#include <meshax/lookup/owners.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// The calls on one table by itself. It orders their steps, and takes part in a ring's lookups and pushes.
template <class Platform, class Key>
class table_calls : public record_table<Platform, Key> {
  using base = record_table<Platform, Key>;

 public:
  using base::arrays;
  using base::backend;
  using base::device;
  using base::gauge;
  using base::limits;
  using base::next_use;
  using base::order;

  table_calls(std::shared_ptr<cluster> all, device_context& on, index_t record_bytes, const table_options& options)
      : base(on, record_bytes, options), devices_(std::move(all)), scratch_(on.backend()), remover_(on) {}

  batch_scratch<Platform, Key>& scratch() { return scratch_; }

  /// One of the table's keys that the ring gives to another device. Blocks.
  std::optional<std::string> stray_key(const ring_state& ring) {
    for (const auto& run : this->entries().runs({0, this->size()})) {
      if (auto key = find_stray(ring, run.columns[key_column], {0, run.entries.size()}, ring.group.me)) return key;
    }
    return std::nullopt;
  }

  /// Throws if the ring gives this table's keys to other devices, where they would read as missing.
  void meet_ring(const ring_state& ring, bool inserts) {
    this->require_own();
    if (placement_.in_doubt(ring)) placement_.confirm(ring, stray_key(ring), this->size());
    if (inserts) placement_.filled_by(ring);
  }

  /// Holds the batch of the lookup that is starting.
  void expect_batch() {
    if (this->tracks_use()) next_use();
  }

  /// Sets the keys' uses from `width` words each, as key_uses has them.
  void set_uses(const Key* keys, const std::uint64_t* words, index_t width, index_t count) {
    if (this->tracks_use()) for_each_item<Platform>(backend(), count, set_uses_step<Key>{arrays(), keys, words, width});
  }

  /// Whether `count` keys fit, whichever they are.
  bool has_room_for(index_t count) {
    return this->excess(count) == 0 || (limits().evicts && order().held_keys() + count <= limits().most);
  }

  /// Whether the table is known to have all of these keys that it admits.
  bool has_all(const arrived_keys& arrived) const {
    const kept_entries& kept = arrived.routing->entries_in(gauge(), arrived.order);
    return kept.version == this->version() && kept.complete;
  }

  /// Throws table_full if an update would. It changes nothing but the order of use, and blocks unless has_room_for.
  void require_room(const Key* keys, index_t count) {
    const newcomer_rule rule = this->admission().rule_for(arrival_cause::update);
    if (count == 0 || has_room_for(count) || rule == newcomer_rule::refuse) return;
    const key_batch<Key> batch = scratch_.batch_of(keys, count, nullptr, rule);
    find_entries<Platform>(backend(), next_use(), keys, count, batch.entries);
    if (this->tracks_use()) protect<Platform>(backend(), arrays(), keys, count);
    scratch_.list_missing(arrays(), batch, count);
    const index_t added = this->read_counters().listed;
    if (this->excess(added) == 0) return;
    if (!limits().evicts) this->throw_full(added);
    choose_evicted(added, count);
  }

  /// Within the caller's own update in a push, it throws table_full if any device lacks the room for its step.
  void agree_on_step(const Key* keys, index_t count) {
    if (const running_push* push = notes_of(device()).pushing) push->agree_on_step([&] { require_room(keys, count); });
  }

  void clear() {
    base::clear();
    placement_ = {};
  }

  /// Each key's entry, or no_id. They go to `entries` or, if that is null, are valid until the next call.
  const id_index* locate(const Key* keys, index_t count, arrival_cause cause, id_index* entries = nullptr) {
    meet_ring_of(keys, /*inserts=*/false);
    if (entries == nullptr) entries = scratch_.entries_for(count);
    use_keys(keys, count, cause, entries);
    return entries;
  }

  /// Gives an entry to every key that is admitted. `initialise(key, record, lane, lanes)` fills the `parts` parts of a
  /// new record.
  template <class Initialiser>
  key_batch<Key> admit(const Key* keys, index_t count, arrival_cause cause, const Initialiser& initialise,
                       index_t parts, id_index* entries = nullptr) {
    meet_ring_of(keys, /*inserts=*/true);
    const newcomer_rule rule = this->admission().rule_for(cause);
    const key_batch<Key> batch = scratch_.batch_of(keys, count, entries, rule);
    use_keys(keys, count, cause, batch.entries);
    if (rule == newcomer_rule::refuse) return batch;
    const index_t added = count == 0 ? 0 : make_room(batch, count);
    scratch_.note_sightings(arrays(), batch, count);
    this->count_arrivals(cause, count);
    if (added == 0) return batch;
    const table_arrays<Key> table = arrays();
    for_each_row<Platform>(backend(), added, parts, admit_step<Platform, Key, Initialiser>{table, batch, initialise},
                           &table.counters->listed);
    for_each_item<Platform>(backend(), count, finish_admission_step<Key>{table, batch});
    gauge()->size += added;
    if constexpr (Platform::on_host) this->read_counters();
    return batch;
  }

  /// The entries of a routing's keys, which stay with it until entries move. `find(keys, count, cause, entries)` is
  /// `locate` or, if it `inserts`, `admit`.
  template <class Find>
  const id_index* entries_of(const arrived_keys& arrived, bool inserts, bool afresh, const Find& find) {
    kept_entries& kept = arrived.routing->entries_in(gauge(), arrived.order);
    if (afresh || kept.version != this->version() || (inserts && !kept.complete)) {
      const bool has_come = kept.version != 0 && kept.complete;
      const arrival_cause cause = afresh     ? arrival_cause::lookup
                                  : has_come ? arrival_cause::repeat
                                             : arrival_cause::update;
      kept.version = 0;
      find(reinterpret_cast<const Key*>(arrived.keys), arrived.count, cause,
           kept.entries.reserve<id_index>(arrived.count));
      kept.version = this->version();
      kept.complete = inserts;
    }
    return kept.entries.as<id_index>();
  }

  /// A call that uses these entries.
  void use_entries(const id_index* entries, index_t count) {
    const key_uses uses = next_use().uses;
    if (uses.exist()) for_each_item<Platform>(backend(), count, mark_entries_step{uses, entries});
  }

  /// Returns how many keys it removed.
  index_t erase(const Key* keys, index_t count) {
    // A late read must neither throw nor report the size while the entries are half moved.
    while (count != 0 && !device().later().empty()) device().synchronize();
    if (count == 0 || this->size() == 0) return 0;
    const index_t erased = remover_.erase(next_use(), this->size(), keys, count, scratch_.entries_for(count));
    this->note_erased(erased);
    return erased;
  }

  /// Ends a step of `count` keys, and removes those that have expired.
  void finish_step(index_t count) {
    const std::optional<removal<Key>> job = this->end_step(count);
    if (!job) return;
    remover_.jobs.assign(1, *job);
    remover_.choose();
    remove();
  }

 private:
  /// The caller's own functor may pass the keys of a lookup or of a push on to this table.
  void meet_ring_of(const Key* keys, bool inserts) {
    const served_batch* served = batch_being_served<Key>(device());
    if (served != nullptr && served->chunk == as_bytes(keys)) meet_ring(served->ring, inserts);
    const running_push* push = notes_of(device()).pushing;
    if (push == nullptr || keys == nullptr) return;
    for (const pushed_sums& leg : push->legs) {
      if (leg.hides_table && leg.keys == as_bytes(keys) && leg.ring->key_bytes == index_t{sizeof(Key)})
        meet_ring(*leg.ring, inserts);
    }
  }

  void use_keys(const Key* keys, index_t count, arrival_cause cause, id_index* entries) {
    const bool is_lookup = cause == arrival_cause::lookup;
    find_entries<Platform>(backend(), next_use(), keys, count, entries,
                           is_lookup ? search_trace::uses_and_misses : search_trace::uses);
    if (is_lookup) this->count_asked(count);
  }

  /// Lists the new keys, and returns their number or a bound on it.
  index_t make_room(const key_batch<Key>& batch, index_t count) {
    scratch_.list_missing(arrays(), batch, count);
    // A GPU is not waited for as long as the keys would fit even if all were new.
    if (!Platform::on_host && gauge()->size + count <= this->capacity()) {
      gauge()->exact = false;
      if (!std::exchange(gauge()->awaited, true)) device().later().add(gauge());
      return count;
    }
    const index_t added = this->read_counters().listed;
    this->grow_for(added);
    if (this->excess(added) > 0) {
      choose_evicted(added, count);
      remove();
    }
    return added;
  }

  /// Throws if too few keys may go.
  void choose_evicted(index_t added, index_t count) {
    const removal<Key> job = order().eviction(arrays(), gauge()->size, this->excess(added), count);
    const auto choose = [&] {
      remover_.jobs.assign(1, job);
      remover_.choose();
    };
    const bool spared = order().sparing_other_legs(job.table, choose);
    if (spared && remover_.jobs[0].found == job.quota) return;
    choose();
    this->require_found(remover_.jobs[0]);
    if (spared) order().note_crowded();
  }

  void remove() {
    remove_chosen(remover_, [&](std::size_t /*job*/) -> base& { return *this; });
  }

  std::shared_ptr<cluster> devices_;
  key_placement placement_;
  batch_scratch<Platform, Key> scratch_;
  key_remover<Platform, Key> remover_;
};

}  // namespace meshax::detail
