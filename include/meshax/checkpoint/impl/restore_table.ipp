#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include <meshax/checkpoint/restore_table.hpp>

namespace meshax::detail {

table_restorer::table_restorer(std::string name, int devices, table_ports ports)
    : name_(std::move(name)),
      ports_(std::move(ports)),
      sets_(find_sets(ports_[0]->group(), devices)),
      parts_(ports_.size()) {}

void table_restorer::open(restore_source& source) {
  for (const auto& port : ports_) {
    require(port->columns() == ports_[0]->columns(), restore_call, ": the table ", in_quotes(name_), " has width ",
            ports_[0]->columns()[1].width, " on device ", ports_[0]->device().id(), " and ", port->columns()[1].width,
            " on device ", port->device().id());
  }
  for (const std::string& saved : saved_sets(source.last(), name_, sets_)) {
    const stored_table& set = stored_.emplace_back(source, saved, *ports_[0], sets_);
    require(std::ranges::equal(set.lists, stored_[0].lists, {}, &stored_list::kind, &stored_list::kind), set.where,
            " is damaged: it was not saved in the same steps as ", in_quotes(stored_[0].name));
  }
}

void table_restorer::read(int i, device_context& /*device*/) {
  const stored_table& table = stored(i);
  if (!table.base) return;
  table_port& port = *ports_[i];
  const restore_mark& mark = port.mark();
  const auto require_base = [&](bool holds, const auto&... fault) {
    require(holds, "apply_delta: ", table.where, " has the changes since step ", table.base->step, ", but the table ",
            fault..., "; restore the checkpoint instead");
  };
  require_base(mark.step >= 0, "was not restored from that step");
  require_base(mark.step == table.base->step, "is at step ", mark.step);
  require_base(mark.source == source_of(i, *table.base),
               "comes from another save of that step, as after a roll_back, or was restored as another item");
  require_base(mark.wear == port.wear(), "has been trained, or has gained or lost keys, since then");
  require_base(!mark.assigned, "has had rows set with assign since then");
  port.adopt_ring();
}

streamed_table table_restorer::check(int i, entry_routes routes) {
  return {std::make_unique<table_check>(*ports_[i], stored(i), routes, parts_[i].verdict), stored_};
}

void table_restorer::prepare(int i) {
  table_port& port = *ports_[i];
  const table_verdict& verdict = parts_[i].verdict;
  require(verdict.refusal.empty(), verdict.refusal);
  require(verdict.size <= port.max_size(), stored(i).where, " has ", verdict.size, " keys for device ",
          port.device().id(), ", whose table holds at most ", port.max_size(), "; raise table_options::max_bytes");
  // A table that takes delta after delta grows as in training, since an exact size would rebuild its index each time.
  if (!stored(i).base) port.reserve(verdict.size);
}

void table_restorer::follow(save_baseline& series) {
  baseline_ = &series.tables[name_];
  *baseline_ = {std::vector<device_baseline>(ports_.size()), stored_[0].use_words, static_cast<int>(stored_.size())};
}

streamed_table table_restorer::fill(int i) {
  const stored_table& table = stored(i);
  parts_[i].verbatim = table.verbatim && stored_[0].name == name_ && table.use_words == ports_[i]->use_words();
  return {std::make_unique<table_fill>(*ports_[i], table, parts_[i].verdict, parts_[i].verbatim), stored_};
}

void table_restorer::finish(int i) {
  const table_port& port = *ports_[i];
  if (const std::optional<save_identity>& saved = stored(i).identity)
    port.mark() = {saved->step, source_of(i, *saved), port.wear()};
  // A table may declare more rows than were saved.
  if (baseline_ != nullptr && parts_[i].verbatim && port.size() == parts_[i].verdict.size)
    baseline_->devices[i].advance(port, sets_);
}

void table_restorer::break_off() {
  for (const auto& port : ports_) {
    port->mark() = {};
    port->break_off();
  }
}

const stored_table& table_restorer::stored(int i) const {
  return stored_[stored_.size() == 1 ? 0 : sets_.of_device[ports_[i]->device().id()]];
}

std::uint64_t table_restorer::source_of(int i, const save_identity& saved) const {
  return fingerprint(saved.checksum, crc32c(stored(i).name), ports_[i]->rows_alone());
}

table_restores::table_restores(cluster& devices, const operation& op, first_failure& failure,
                               const std::vector<std::unique_ptr<item_restorer>>& items)
    : devices_(devices), op_(op), failure_(failure) {
  for (const auto& item : items) item->list_tables(tables_);
}

void table_restores::check() {
  const auto pass = [&](table_restorer& table, int i) { return table.check(i, routes_); };
  // Usually each device reads its own entries, and then this pass is the only one.
  const bool strayed = !empty() && !failure_.failed() && !stream(pass);
  if (std::ranges::max(failure_.agree(devices_, op_, strayed ? 1 : 0)) != 0) {
    routes_ = entry_routes::exchanged;
    stream(pass);
    // A stream that has stopped leaves no verdict.
    failure_.agree(devices_, op_);
  }
  if (!empty()) agree_after(&table_restorer::prepare);
}

void table_restores::fill(save_baseline* series) {
  try {
    failure_.attempt([&] {
      for (table_restorer* table : tables_) {
        if (series != nullptr) table->follow(*series);
      }
    });
    const bool strayed = !stream([](table_restorer& table, int i) { return table.fill(i); });
    failure_.attempt([&] { require(!strayed, op_.name, ": the files or the partitioner have changed meanwhile"); });
    agree_after(&table_restorer::finish);
  } catch (...) {
    for (table_restorer* table : tables_) table->break_off();
    if (series != nullptr) *series = {};
    throw;
  }
}

bool table_restores::stream(function_ref<streamed_table(table_restorer&, int)> pass) {
  std::atomic<bool> in_place = true;
  devices_.run([&](int i, device_context& device) {
    std::vector<streamed_table> streamed;
    streamed.reserve(tables_.size());
    for (table_restorer* table : tables_) streamed.push_back(pass(*table, i));
    if (!stream_entries(device, op_, devices_.everyone(device.id()), streamed, routes_, failure_)) in_place = false;
  });
  return in_place;
}

void table_restores::agree_after(void (table_restorer::*stage)(int)) {
  failure_.attempt_on_each(devices_, [&](int i, device_context& /*device*/) {
    for (table_restorer* table : tables_) {
      if (!failure_.failed()) (table->*stage)(i);
    }
  });
  failure_.agree(devices_, op_);
}

}  // namespace meshax::detail
