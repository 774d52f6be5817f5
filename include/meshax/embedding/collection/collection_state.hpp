#pragma once

// The order of a collection's work, for both kinds of device. Its inner loops are in cpu/ and gpu/.

#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/embedding/collection/cpu/host_loops.hpp>
#include <meshax/embedding/collection/gpu/kernel_loops.hpp>
#include <meshax/embedding/collection/hashed_tables.hpp>
#include <meshax/embedding/collection/table_set.hpp>
#include <meshax/embedding/collection/weight_gradients.hpp>
#include <meshax/primitives/mixed_rows.hpp>

namespace meshax::detail {

template <class Key, class T, class Platform, class Optimizer>
class collection_state {
  using loops_type =
      std::conditional_t<Platform::on_host, host_loops<Platform, Key, T>, kernel_loops<Platform, Key, T>>;

 public:
  collection_state(const device_state& on, const axis_list& over, std::span<const table_config> table_list,
                   std::span<const feature_config> features, std::span<const Optimizer> optimizers,
                   const collection_options& options)
      : plan_(std::make_shared<const collection_plan>(
            on, over, collection_types{type_name<T>(), Optimizer::name, sizeof(Key), sizeof(T), std::is_signed_v<Key>},
            table_list, features, options)),
        tables_(on, *plan_, optimizers),
        hashed_(*plan_, tables_.hashed()),
        loops_(on.context.backend()),
        rows_(on.context.backend()) {}

  const collection_plan& plan() const { return *plan_; }
  auto tables() { return tables_.all(); }
  void break_off() { tables_.break_off(); }

  device_context& device() const {
    plan_->device->require_own("the embedding collection");
    return *plan_->device;
  }

  std::shared_ptr<batch_state> route(const jagged_input& input) {
    device().backend()->refuse_capture("embedding_collection::route");
    const traced span(device().tracing(), "route ids");
    auto batch = std::make_shared<batch_state>(plan_);
    batch_header header{.collection = plan_->identity(), .ticket = ticket_ + 1, .fault = batch->measure(input)};
    if constexpr (Platform::on_host) {
      if (header.fault.kind == batch_fault::none) header.fault = loops_.read_input(*batch, input);
      loops_.announce(*batch, header, /*with_keys=*/header.fault.kind == batch_fault::none && !reads_in_place());
      if (!reads_in_place()) deliver_keys(*batch);
    } else {
      const id_index* reports = loops_.announce(*batch, input, header, facts());
      hashed_.for_each([&](index_t slot, auto& records) { records.gauge()->learn(reports[slot]); });
      deliver_keys(*batch);
    }
    ticket_ = batch->ticket;
    return batch;
  }

  void forward(const std::shared_ptr<batch_state>& batch, const batch_floats<float>& out) {
    begin("forward", *batch, out);
    if (plan_->any_hashed) {
      need_keys(*batch);
      hashed_.release(*batch);
      admit(*batch, arrival_cause::lookup);
      hashed_.hold(batch);
    }
    if (!plan_->any_weighted) return look_up("embedding_collection::forward", *batch, out, /*has_entries=*/true);
    need_keys(*batch);
    buffer rows = std::exchange(batch->kept_rows, std::nullopt).value_or(buffer(device().backend()));
    fetch_and_pool("embedding_collection::forward", *batch, out, /*has_entries=*/true, rows);
    batch->kept_rows = std::move(rows);
  }

  void evaluate(batch_state& batch, const batch_floats<float>& out) {
    begin("evaluate", batch, out);
    look_up("embedding_collection::evaluate", batch, out, /*has_entries=*/false);
  }

  void backward(batch_state& batch, const batch_floats<const float>& gradients,
                const float_list<float>& weight_gradients = {}) {
    begin("backward", batch, gradients);
    if (weight_gradients.given) {
      require(weight_gradients.size == batch.ids, "embedding_collection::backward: there is room for ",
              weight_gradients.size, " gradients of weights, but the batch has ", batch.ids, " ids");
      require(batch.kept_rows || !plan_->any_weighted,
              "embedding_collection::backward: the gradients of weights need a forward call with this batch first");
    }
    const auto step = tables_.next_step();
    need_keys(batch);
    if (plan_->any_hashed && batch.entries_version != hashed_.version())
      admit(batch, batch.was_admitted ? arrival_cause::repeat : arrival_cause::update);
    float* sums = rows_.reserve<float>(batch.elements());
    if constexpr (Platform::on_host) {
      {
        const traced span(device().tracing(), "sum gradients");
        loops_.sum_gradients(batch, gradients, step.limits, sums);
      }
      batch.send_sums(sums, step.settings);
    } else {
      sum_and_send(batch, gradients, step.limits, step.settings, sums);
    }
    if (weight_gradients.given) {
      const T* rows = batch.kept_rows ? batch.kept_rows->template as<T>() : nullptr;
      for_each_mixed_row<Platform>(
          *device().backend(), batch.bag_count(), {1, plan_->widest},
          weight_gradients_step<T>{batch.bags(), gradients, rows, step.limits, weight_gradients.data});
    }
    const traced span(device().tracing(), "update keys");
    chain(batch);
    try {
      loops_.template update<Optimizer>(batch, facts(), step.rules, step.rule_of, sums);
    } catch (...) {
      if (Platform::on_host) tables_.break_off();
      throw;
    }
    tables_.count_step();
    hashed_.release(batch);
    try {
      hashed_.finish_step(batch);
    } catch (...) {
      tables_.break_off();
      throw;
    }
  }

 private:
  /// CPU threads read each other's rows where they lie, which costs less than finding the distinct keys.
  bool reads_in_place() const { return Platform::on_host && plan_->cluster_of_devices->all_local(); }

  template <class Float>
  void begin(std::string_view call, const batch_state& batch, const batch_floats<Float>& floats) {
    device().backend()->refuse_capture("a call on an embedding_collection, whose sizes differ from batch to batch,");
    require(batch.plan == plan_, "embedding_collection::", call, ": the batch was routed by another collection");
    tables_.require_whole(call);
    batch.require_shapes(call, make_dims(floats.samples, floats.columns), floats.sequences.size,
                         floats.sequences.given);
  }

  void need_keys([[maybe_unused]] batch_state& batch) {
    if constexpr (Platform::on_host) {
      if (batch.has_keys) return;
      const traced span(device().tracing(), "route ids");
      loops_.announce(batch, {.collection = plan_->identity(), .ticket = batch.ticket}, /*with_keys=*/true);
      deliver_keys(batch);
    }
  }

  /// After the records have been swapped.
  void deliver_keys(batch_state& batch) {
    batch.add_up_pieces();
    loops_.place_keys(batch);
    batch.arrived = buffer(device().backend(), batch.arrivals() * arrival_arrays<Key>::bytes_each);
    Key* received = rows_.reserve<Key>(batch.arrivals());
    batch.send_keys(as_bytes(received));
    loops_.list_arrivals(batch, received);
    batch.has_keys = true;
  }

  /// A CPU chains each table's arrivals as it steps them.
  void chain([[maybe_unused]] batch_state& batch) {
    if constexpr (!Platform::on_host) {
      if (!batch.is_chained && plan_->all.size() > 1 && batch.arrivals() > 0) loops_.chain(batch);
      batch.is_chained = true;
    }
  }

  const table_facts<Key, T>* facts() { return tables_.facts(hashed_.clock(), cause_); }

  void admit(batch_state& batch, arrival_cause cause) {
    if (!plan_->any_with_policy && batch.entries_version == hashed_.version()) return hashed_.count_hits(batch);
    const traced span(device().tracing(), "find keys");
    batch.entries_version.reset();
    cause_ = cause;
    if constexpr (Platform::on_host) {
      hashed_.admit_each(batch, cause);
    } else {
      const bool any_counts = hashed_.start_call(batch, cause);
      if (batch.arrivals() > 0) {
        chain(batch);
        const auto listed = loops_.list_missing(batch, facts(), cause, hashed_.clock());
        hashed_.make_room(batch,
                          hashed_.needs_growth(batch) ? loops_.growth(batch, listed) : std::vector<table_growth>{});
        facts();  // `listed` points to them, and the tables may have grown.
        loops_.admit_listed(batch, listed, any_counts);
      }
      hashed_.finish_call(batch, cause);
    }
    batch.entries_version = hashed_.version();
    batch.was_admitted = true;
  }

  /// A backward that failed on some devices only leaves them a step behind the others.
  operation reading(std::string_view name, const batch_state& batch) {
    return batch.operation_for_step(name, static_cast<std::uint64_t>(tables_.all()[0].steps()));
  }

  void look_up(std::string_view name, batch_state& batch, const batch_floats<float>& out, bool has_entries) {
    if constexpr (Platform::on_host) {
      if (reads_in_place()) {
        const traced span(device().tracing(), "pool rows");
        return loops_.pool_in_place(reading(name, batch), batch, facts(), has_entries, out);
      }
    }
    fetch_and_pool(name, batch, out, has_entries, rows_);
  }

  /// Each tick is served while the one before travels, and this device's own keys beside the last.
  void fetch_and_pool(std::string_view name, const batch_state& batch, const batch_floats<float>& out, bool has_entries,
                      buffer& memory) {
    T* rows = memory.reserve<T>(batch.elements());
    const row_server<Key, T> server{arrival_arrays<Key>::of(batch), facts(), rows, has_entries};
    const index_t row_bytes = plan_->widest * index_t{sizeof(T)};
    const ring_schedule schedule(plan_->ring, plan_->transfers, batch.largest, row_bytes);
    exchange link(device(), reading(name, batch));
    for (index_t tick = 0; tick < schedule.ticks(); ++tick) {
      {
        const traced span(device().tracing(), "serve keys");
        loops_.serve_tick(batch, server, schedule, tick);
      }
      transfers_.clear();
      batch.add_rows(schedule, tick, as_bytes(rows), transfers_);
      link.post(plan_->ring, transfers_);
    }
    {
      const traced span(device().tracing(), "serve keys");
      loops_.serve_own(batch, server);
    }
    link.finish();
    const traced span(device().tracing(), "pool rows");
    loops_.pool(batch, rows, out);
  }

  /// On a GPU, each tick is summed while the one before travels, and the keys that go nowhere beside the last.
  void sum_and_send(const batch_state& batch, const batch_floats<const float>& gradients, const float* limits,
                    std::uint64_t settings, float* sums) {
    const ring_schedule schedule(plan_->ring, plan_->transfers, batch.largest, plan_->widest * index_t{sizeof(float)});
    const index_t ticks = greater(1, schedule.ticks());
    const bool keeps_own =
        plan_->on_host.sharded > 0 && plan_->ring.size() > 1 && plan_->ring.size() == plan_->all.size();
    const auto tiles = [&] {
      const traced span(device().tracing(), "sum gradients");
      return loops_.sort_gradients(batch, gradients, limits, sums, schedule, keeps_own ? ticks : 0);
    }();
    const auto sum = [&](index_t tick) {
      const traced span(device().tracing(), "sum gradients");
      loops_.sum_tick(*plan_, tiles, tick);
    };
    exchange link(device(), batch.operation_for_step("embedding_collection::backward", settings));
    for (index_t tick = 0; tick < ticks; ++tick) {
      sum(tick);
      transfers_.clear();
      batch.add_sums(schedule, tick, sums, transfers_);
      link.post(plan_->all, transfers_);
    }
    if (keeps_own) sum(ticks);
    link.finish();
  }

  std::shared_ptr<const collection_plan> plan_;
  table_set<Key, T, Platform, Optimizer> tables_;
  hashed_tables<Key, T, Platform, Optimizer> hashed_;
  loops_type loops_;
  buffer rows_;  // or keys, or sums, on their way
  std::vector<transfer> transfers_;
  std::uint64_t ticket_ = 0;
  arrival_cause cause_ = arrival_cause::lookup;  // of the latest call that could insert
};

}  // namespace meshax::detail
