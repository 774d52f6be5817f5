#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <meshax/embedding/table/admission_filter.hpp>
#include <meshax/embedding/table/table_gauge.hpp>
#include <meshax/embedding/table/table_memory.hpp>
#include <meshax/embedding/table/use_order.hpp>
#include <meshax/primitives/read_back.hpp>

namespace meshax::detail {

/// A hash table from keys to records of bytes: its parts, and what the host knows of it. A table's calls and a
/// collection's both work on it.
template <class Platform, class Key>
class record_table {
 public:
  record_table(device_context& on, index_t record_bytes, const table_options& options)
      : device_(&on),
        gauge_(std::make_shared<table_gauge>(on.backend())),
        memory_(on.backend(), {options, sizeof(Key), record_bytes}, &counters()->overflowed),
        order_(on, options),
        admission_(on.backend(), limits().admission_bytes, options.admit_after),
        lists_evicted_(options.list_evicted) {
    gauge_->most = limits().most;
    gauge_->evicts = limits().evicts;
    if (limits().max_bytes != 0) note_capped_table(on, gauge_);
    make_exact_room(greater(options.capacity, lesser(limits().most, 16)));
  }

  void require_own() const { device_->require_own("the embedding table"); }

  device_context& device() const {
    require_own();
    return *device_;
  }
  device_backend& backend() const { return *device().backend(); }

  const table_limits& limits() const { return memory_.limits; }
  const entry_store<Platform>& entries() const { return memory_.entries; }
  const std::shared_ptr<table_gauge>& gauge() const { return gauge_; }
  table_counters* counters() const { return gauge_->counters(); }
  use_order<Platform, Key>& order() { return order_; }
  admission_filter& admission() { return admission_; }

  index_t capacity() const { return memory_.capacity(); }
  std::size_t bytes() const { return memory_.bytes() + limits().admission_bytes; }
  bool tracks_use() const { return limits().use_bytes != 0; }

  /// Changes when entries move or go.
  std::uint64_t version() const { return version_; }

  table_arrays<Key> arrays() const {
    return {memory_.index.view(),
            entries().column(key_column),
            entries().column(record_column),
            order_.uses_in(entries().column(use_column)),
            admission_.view(),
            counters()};
  }

  /// Blocks.
  table_counters read_counters() {
    const table_counters counted = read_back<Platform>(device(), counters());
    gauge_->learn(counted.report());
    require_sound();
    return counted;
  }

  /// It may block.
  index_t size() {
    require_own();
    if (!gauge_->exact) read_counters();
    return gauge_->size;
  }

  /// Blocks.
  table_statistics statistics() {
    const table_counters counted = read_counters();
    const std::uint64_t misses = counted.misses.total();
    return {asked_ - misses, misses, counted.insertions, counted.refusals.total(), evictions_, expirations_};
  }

  std::uint64_t evicted() const { return evictions_; }

  std::vector<Key> take_evicted() {
    require_own();
    require(lists_evicted_,
            "take_evicted: the table keeps no list of its evicted keys; set table_options::list_evicted");
    return std::exchange(evicted_keys_, {});
  }

  void refuse_capture() const {
    backend().refuse_capture("a call on an embedding_table, which counts keys on the host and grows,");
  }

  /// Starts a new call in the order of use.
  table_arrays<Key> next_use() {
    refuse_capture();
    require_sound();
    if (!order_.start_call(tracks_use() ? batch_being_served<Key>(device()) : nullptr)) {
      throw table_full(concat(is_full(), "the keys of the lookup's legs do not fit together, since ", limits().reason(),
                              "; raise max_bytes, or use smaller batches"));
    }
    return arrays();
  }

  /// A lookup has asked for that many keys, and has counted its misses on the device.
  void count_asked(index_t count) { asked_ += count; }

  /// A call that may insert has found room for its `count` keys.
  void count_arrivals(arrival_cause cause, index_t count) {
    admission_.advance(cause, count);
    if (cause == arrival_cause::lookup) order_.note_brought(count);
  }

  void reserve(index_t keys) {
    make_exact_room(keys);
    order_.note_span(keys);
  }

  void clear() {
    refuse_capture();
    if (order_.expires()) {
      if (!gauge_->exact) gauge_->learn(read_back<Platform>(device(), counters()).report());
      order_.note_cleared(gauge_->size);
    }
    backend().fill(as_bytes(counters()), 0, offsetof(table_counters, misses));
    memory_.index.clear();
    admission_.clear();
    gauge_->learn(0);
    ++version_;
  }

  /// The keys that must go if that many new ones come, as far as the host knows.
  index_t excess(index_t added) const { return greater(0, gauge_->size + added - limits().most); }

  /// Makes room for those that will fit. Throws if others must go, and the table does not evict.
  void grow_for(index_t added) {
    if (excess(added) > 0 && !limits().evicts) throw_full(added);
    memory_.make_room(gauge_->size + added - excess(added), /*exactly=*/false);
  }

  [[noreturn]] void throw_full(index_t added) const {
    throw table_full(concat(is_full(), "it has ", gauge_->size, " keys, the batch brings ", added, " more, and ",
                            limits().reason(), "; raise max_bytes, erase keys, or set when_full to evict"));
  }

  /// Throws unless the eviction has found its keys.
  void require_found(const removal<Key>& job) const {
    if (job.found == job.quota) return;
    throw table_full(concat(is_full(), "it needs ", limits().most + job.quota - job.found,
                            " distinct keys at once, for this batch and any that await their push, but ",
                            limits().reason(),
                            "; raise max_bytes, use smaller batches, or drop routings that will not be pushed"));
  }

  bool lists_evicted() const { return lists_evicted_; }

  /// The job's keys are going. `chosen` is the remover's list, if this table lists them.
  void note_removal(const removal<Key>& job, std::span<const leaving_key> chosen) {
    for (index_t i = 0; lists_evicted_ && i < job.found; ++i)
      evicted_keys_.push_back(static_cast<Key>(chosen[job.first + i].key));
    if (lists_evicted_) std::sort(evicted_keys_.end() - job.found, evicted_keys_.end());
    order_.note(job, limits().most);
    (job.life != 0 ? expirations_ : evictions_) += job.found;
    note_erased(job.found);
  }

  void note_erased(index_t count) {
    order_.note_span(gauge_->size);
    gauge_->size -= count;
    if (count != 0) ++version_;
  }

  /// Ends a step of `count` keys. Returns the removal of those that have expired, if any can have. It may block.
  std::optional<removal<Key>> end_step(index_t count) {
    admission_.end_step();
    ++order_.clocks.step;
    if (!order_.expires()) return std::nullopt;
    const index_t keys = size();
    return order_.expiry(next_use(), keys, count);
  }

 private:
  void make_exact_room(index_t keys) {
    require(keys <= limits().most, "embedding_table: room for ", keys, " keys was asked for, but ", limits().reason());
    if (keys > capacity()) refuse_capture();
    memory_.make_room(keys, /*exactly=*/true);
  }

  std::string is_full() const { return concat("meshax: the embedding table of device ", device_->id(), " is full: "); }

  void require_sound() const {
    require(!gauge_->overflowed, "the embedding table of device ", device_->id(), " has lost keys, since over ",
            index_page_slots, " of them hash to one page of its index, as only keys chosen for that do; clear or ",
            "restore the table, and hash such keys with a secret first");
  }

  device_context* device_;
  std::shared_ptr<table_gauge> gauge_;
  table_memory<Platform> memory_;
  use_order<Platform, Key> order_;
  admission_filter admission_;
  bool lists_evicted_;
  std::vector<Key> evicted_keys_;
  std::uint64_t version_ = 1;
  std::uint64_t asked_ = 0;
  std::uint64_t evictions_ = 0;
  std::uint64_t expirations_ = 0;
};

/// Removes the keys that the remover has chosen. `table_of(j)` is the record_table of its j-th job.
template <class Remover, class TableOf>
void remove_chosen(Remover& remover, const TableOf& table_of) {
  bool any = false;
  bool lists = false;
  for (std::size_t j = 0; j < remover.jobs.size(); ++j) {
    any = any || remover.jobs[j].found != 0;
    lists = lists || (remover.jobs[j].found != 0 && table_of(j).lists_evicted());
  }
  const std::vector<leaving_key> chosen = lists ? remover.chosen() : std::vector<leaving_key>{};
  if (any) remover.jobs[0].life != 0 ? remover.expire() : remover.evict();
  for (std::size_t j = 0; j < remover.jobs.size(); ++j) table_of(j).note_removal(remover.jobs[j], chosen);
}

}  // namespace meshax::detail
