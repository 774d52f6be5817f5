#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/embedding/embedding_table.hpp>

namespace meshax::detail {

/// The keys of a collection's hashed tables: their room, their eviction and expiry, and the batches that hold them. A
/// GPU serves all tables with the same launches and waits.
template <class Key, class T, class Platform, class Optimizer>
class hashed_tables {
  using table_type = embedding_table<Key, T, Platform, Optimizer>;
  using batch_list = std::vector<std::weak_ptr<const batch_state>>;

 public:
  /// `tables` are by slot, and null where one has declared rows.
  hashed_tables(const collection_plan& plan, std::vector<table_type*> tables)
      : plan_(&plan), tables_(std::move(tables)), held_(std::make_shared<batch_list>()), remover_(*plan.device) {
    for_each([&](index_t slot, auto& records) {
      records.order().protect_others = [held = held_, slot](const table_arrays<Key>& table) {
        for (const auto& each : *held) {
          const auto batch = each.lock();
          if (batch == nullptr) continue;
          const interval own = batch->host_pieces.arrivals_of(slot);
          protect<Platform>(*batch->plan->device->backend(), table, arrival_arrays<Key>::of(*batch).keys + own.start,
                            own.size());
        }
      };
    });
  }

  /// `f(slot, records)`.
  template <class F>
  void for_each(const F& f) {
    for (index_t slot = 0; slot < std::ssize(tables_) && plan_->any_hashed; ++slot) {
      if (tables_[slot] != nullptr) f(slot, tables_[slot]->state_);
    }
  }

  /// It advances as the tables' clocks do, so that their descriptors stay as they are.
  use_interval clock() const { return clock_; }

  /// Changes when any table's entries move, and with each step if a table expires keys, since a later step has to
  /// note its use of them.
  std::uint64_t version() {
    std::uint64_t sum = 0;
    for_each([&](index_t /*slot*/, auto& records) {
      sum += records.version() + (records.order().expires() ? clock_.steps : 0);
    });
    return sum;
  }

  /// No table removes a held batch's keys.
  void hold(const std::shared_ptr<batch_state>& batch) {
    if (plan_->any_with_policy) held_->emplace_back(batch);
  }
  void release(const batch_state& batch) {
    std::erase_if(*held_, [&](const auto& each) { return each.expired() || each.lock().get() == &batch; });
  }

  /// For a lookup whose keys are known to have entries.
  void count_hits(const batch_state& batch) {
    for_each([&](index_t slot, auto& records) { records.count_asked(count_in(batch, slot)); });
  }

  /// On a CPU, gives the arrivals their entries.
  void admit_each(const batch_state& batch, arrival_cause cause) {
    const auto arrivals = arrival_arrays<Key>::of(batch);
    for_each([&](index_t slot, auto& /*records*/) {
      const interval own = batch.host_pieces.arrivals_of(slot);
      naming(slot, [&] {
        tables_[slot]->admit({arrivals.keys + own.start, own.size()}, cause, arrivals.entries + own.start);
      });
    });
  }

  // On a GPU, kernels do that between the next four calls.

  /// Returns whether any table counts its new keys for admission.
  bool start_call(const batch_state& batch, arrival_cause cause) {
    bool any_counts = false;
    ++clock_.calls;
    for_each([&](index_t slot, auto& records) {
      records.next_use();
      if (cause == arrival_cause::lookup) records.count_asked(count_in(batch, slot));
      any_counts = any_counts || records.admission().rule_for(cause) == newcomer_rule::count;
    });
    return any_counts;
  }

  /// Whether the host has to know how many keys are new: if a table could pass its cap, or expires keys.
  bool needs_growth(const batch_state& batch) {
    bool needs = false;
    for_each([&](index_t slot, auto& records) {
      needs = needs || records.excess(count_in(batch, slot)) > 0 || records.order().expires();
    });
    return needs;
  }

  /// `growth` has each slot's, or is empty if it is not needed.
  void make_room(const batch_state& batch, std::span<const table_growth> growth) {
    const auto added_to = [&](index_t slot) {
      return growth.empty() ? count_in(batch, slot) : index_t{growth[slot].added};
    };
    start_removal();
    for_each([&](index_t slot, auto& records) {
      if (!growth.empty()) records.gauge()->learn(growth[slot].report);
      naming(slot, [&] { records.grow_for(added_to(slot)); });
      if (const index_t excess = records.excess(added_to(slot)); excess > 0)
        add_job(slot, records.order().eviction(records.arrays(), records.gauge()->size, excess, count_in(batch, slot)));
    });
    remove();
    for_each([&](index_t slot, auto& records) {
      records.gauge()->size += added_to(slot);
      records.gauge()->exact = !growth.empty();
    });
  }

  void finish_call(const batch_state& batch, arrival_cause cause) {
    for_each([&](index_t slot, auto& records) { records.count_arrivals(cause, count_in(batch, slot)); });
  }

  /// Removes the keys that have expired.
  void finish_step(const batch_state& batch) {
    if (!plan_->any_with_policy) return;
    start_removal();
    ++clock_.calls;
    ++clock_.steps;
    for_each([&](index_t slot, auto& records) {
      if (!records.order().expires()) records.next_use();  // as the others do
      if (const auto job = records.end_step(count_in(batch, slot))) add_job(slot, *job);
    });
    remove();
  }

 private:
  static index_t count_in(const batch_state& batch, index_t slot) { return batch.host_pieces.arrivals_of(slot).size(); }

  template <class F>
  void naming(index_t slot, const F& f) const {
    try {
      f();
    } catch (const table_full& cause) {
      throw table_full(concat(cause.what(), " (table \"", plan_->tables[plan_->on_host.slots[slot].table].name, "\")"));
    }
  }

  void start_removal() {
    remover_.jobs.clear();
    job_slots_.clear();
  }

  void add_job(index_t slot, const removal<Key>& job) {
    remover_.jobs.push_back(job);
    job_slots_.push_back(slot);
  }

  void remove() {
    if (job_slots_.empty()) return;
    const auto table_of = [&](std::size_t job) -> auto& { return tables_[job_slots_[job]]->state_; };
    remover_.choose();
    for (std::size_t j = 0; j < job_slots_.size(); ++j) {
      if (remover_.jobs[j].life == 0) naming(job_slots_[j], [&] { table_of(j).require_found(remover_.jobs[j]); });
    }
    remove_chosen(remover_, table_of);
  }

  const collection_plan* plan_;
  std::vector<table_type*> tables_;
  std::shared_ptr<batch_list> held_;
  use_interval clock_;
  key_remover<Platform, Key> remover_;
  std::vector<index_t> job_slots_;
};

}  // namespace meshax::detail
