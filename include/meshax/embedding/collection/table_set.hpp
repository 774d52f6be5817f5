#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/embedding/collection/device_copy.hpp>
#include <meshax/embedding/collection_table.hpp>

namespace meshax::detail {

/// Of the settings that go by the library's names. An optimiser's bytes would not do, since it may hold padding or
/// pointers.
template <class Optimizer>
std::uint64_t fingerprint_of_settings(const Optimizer& given) {
  std::uint64_t all = 0;
  const auto add = [&](auto... values) {
    all = fingerprint(all, std::bit_cast<std::uint64_t>(static_cast<double>(values))...);
  };
  add(gradient_limit(given), initial_state(given));
  if constexpr (requires { static_cast<double>(given.learning_rate); }) add(given.learning_rate);
  if constexpr (requires { static_cast<double>(given.weight_decay); }) add(given.weight_decay);
  if constexpr (requires { static_cast<double>(given.decay); }) add(given.decay);
  if constexpr (requires { static_cast<double>(given.epsilon); }) add(given.epsilon);
  if constexpr (requires { static_cast<double>(given.beta1 + given.beta2); }) add(given.beta1, given.beta2);
  if constexpr (requires { static_cast<double>(given.max_summed_gradient); }) add(given.max_summed_gradient);
  return all;
}

/// One device's tables, by slot: their descriptors, and the rules of their next step.
template <class Key, class T, class Platform, class Optimizer>
class table_set {
 public:
  using table_type = collection_table<Key, T, Platform, Optimizer>;
  using rule_type = step_rule<row_stepper<Optimizer, Platform::on_host>>;

  /// In the device's memory. Tables with the same settings share a rule, so that a step sends a GPU few of them.
  struct step_arrays {
    const rule_type* rules;
    const id_index* rule_of;
    const float* limits;
    std::uint64_t settings;  // a fingerprint, on which the devices must agree
  };

  table_set(const device_state& on, const collection_plan& plan, std::span<const Optimizer> optimizers)
      : plan_(&plan),
        facts_copy_(on.context.backend()),
        rules_copy_(on.context.backend()),
        rule_of_copy_(on.context.backend()),
        limits_copy_(on.context.backend()) {
    require(optimizers.size() == plan.tables.size(), "make_embedding_collection: there are ", optimizers.size(),
            " optimisers for ", plan.tables.size(), " tables");
    tables_.reserve(plan.tables.size());
    for (const table_config& table : plan.tables) {
      const bool sharded = table.placement == table_placement::sharded;
      const Optimizer& settings = optimizers[tables_.size()];
      check_function<Platform>(*on.context.backend(), rule_at(settings, 1));
      gradient_limit(settings);
      tables_.push_back(table_type(on, table, sharded ? plan.ring.size() : 1, sharded ? plan.ring.me : 0, settings));
    }
  }

  std::span<table_type> all() { return tables_; }

  /// For each slot. Null for a table with declared rows.
  std::vector<embedding_table<Key, T, Platform, Optimizer>*> hashed() {
    std::vector<embedding_table<Key, T, Platform, Optimizer>*> all(slots());
    for (index_t slot = 0; slot < slots(); ++slot) {
      if (auto& table = part(slot).hashed) all[slot] = &*table;
    }
    return all;
  }

  /// Valid until a table next gains keys. They are always at one address.
  const table_facts<Key, T>* facts(use_interval clock, arrival_cause cause) {
    const bool first_time = facts_.empty();
    facts_.resize(tables_.size());
    for (index_t slot = 0; slot < slots() && (first_time || plan_->any_hashed); ++slot)
      facts_[slot] = facts_of(slot, clock, cause);
    return facts_copy_.of(facts_);
  }

  /// It throws if any table's settings are wrong.
  step_arrays next_step() {
    rules_.clear();
    rule_of_.clear();
    limits_.clear();
    std::vector<index_t> examples;  // a slot for each rule
    std::uint64_t settings = 0;
    for (index_t slot = 0; slot < slots(); ++slot) {
      const table_type& table = table_at(slot);
      const auto& state = table.state_;
      require(!(state.hashed ? state.hashed->steps_lost_ : state.steps_lost),
              "embedding_collection::backward: table \"", state.config.name,
              "\" was restored without the count of steps that its optimiser depends on; call its set_steps");
      limits_.push_back(gradient_limit(table.optimizer()));
      settings = fingerprint(settings, table.steps(), fingerprint_of_settings(table.optimizer()));
      const rule_type rule{{rule_at(table.optimizer(), table.steps() + 1)}, table.steps()};
      std::size_t same = Platform::on_host ? rules_.size() : 0;
      while (same < rules_.size() && !same_bytes(rule, rules_[same]) && !is_set_alike(table, table_at(examples[same])))
        ++same;
      rule_of_.push_back(static_cast<id_index>(same));
      if (same < rules_.size()) continue;
      rules_.push_back(rule);
      examples.push_back(slot);
    }
    return {rules_copy_.of(rules_), rule_of_copy_.of(rule_of_), limits_copy_.of(limits_), settings};
  }

  void count_step() {
    for (table_type& table : tables_) table.set_steps(table.steps() + 1);
  }

  /// An error has come after a step began to change rows.
  void break_off() {
    for (index_t slot = 0; slot < slots(); ++slot) half_stepped(slot) = true;
    was_broken_off_ = true;
  }

  void require_whole(std::string_view call) {
    for (index_t slot = 0; slot < slots() && was_broken_off_; ++slot)
      require(!half_stepped(slot), "embedding_collection::", call, ": table \"", part(slot).config.name, "\"",
              half_step);
    was_broken_off_ = false;
  }

 private:
  index_t slots() const { return plan_->on_host.slot_count; }
  table_type& table_at(index_t slot) { return tables_[plan_->on_host.slots[slot].table]; }
  auto& part(index_t slot) { return table_at(slot).state_; }

  bool& half_stepped(index_t slot) {
    auto& held = part(slot);
    return held.hashed ? held.hashed->half_stepped_ : held.half_stepped;
  }

  template <class Value>
  static bool same_bytes(const Value& a, const Value& b) {
    return std::ranges::equal(std::as_bytes(std::span(&a, 1)), std::as_bytes(std::span(&b, 1)));
  }

  /// Equal rules may differ in their padding, which copies of one optimiser do not.
  static bool is_set_alike(const table_type& a, const table_type& b) {
    return std::is_trivially_copyable_v<Optimizer> && a.steps() == b.steps() &&
           same_bytes(a.optimizer(), b.optimizer());
  }

  table_facts<Key, T> facts_of(index_t slot, use_interval clock, arrival_cause cause) {
    auto& table = part(slot);
    const table_config& config = table.config;
    if (!table.hashed) {
      return {{.records = {table.rows.data(), config.width * index_t{sizeof(T)}}},
              table.state.data(),
              table.state_width() * index_t{sizeof(float)},
              {{config.width}, config.options.seed}};
    }
    const record_layout& layout = table.hashed->layout_;
    table_arrays<Key> arrays = table.hashed->state_.arrays();
    arrays.uses.now = arrays.uses.exist() ? arrays.uses.now - clock.calls : 0;
    arrays.uses.step = arrays.uses.have_tallies() ? arrays.uses.step - clock.steps : 0;
    return {arrays,
            arrays.records.first + layout.state_offset,
            layout.bytes,
            {layout, config.options.seed, config.options.initial_range, initial_state(table.hashed->optimizer())},
            table.hashed->state_.admission().rule_for(cause)};
  }

  const collection_plan* plan_;
  std::vector<table_type> tables_;
  bool was_broken_off_ = false;
  std::vector<table_facts<Key, T>> facts_;
  std::vector<rule_type> rules_;
  std::vector<id_index> rule_of_;
  std::vector<float> limits_;
  device_copy<Platform> facts_copy_;
  device_copy<Platform> rules_copy_;
  device_copy<Platform> rule_of_copy_;
  device_copy<Platform> limits_copy_;
};

}  // namespace meshax::detail
