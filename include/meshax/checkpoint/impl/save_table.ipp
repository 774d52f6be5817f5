#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include <meshax/checkpoint/save_table.hpp>

namespace meshax::detail {

table_saver::table_saver(std::string name, std::shared_ptr<cluster> devices, table_ports ports)
    : name_(std::move(name)),
      devices_(std::move(devices)),
      ports_(std::move(ports)),
      sets_(find_sets(ports_[0]->group(), devices_->size())),
      changes_(ports_.size()) {}

void table_saver::follow(delta_save& series) {
  series_ = &series;
  baseline_ = &series.table(name_, ports_.size());
}

void table_saver::report(int i, device_context& device, number_list& mine) {
  const table_port& port = *ports_[i];
  if (const std::optional<std::string> key = port.stray_key()) {
    fail("save_checkpoint: the table ", in_quotes(name_), " has key ", *key, " on device ", device.id(),
         ", but the item's ring gives that key to another device; name the ring that routes to the table");
  }
  mine.add(port.size());
  mine.add(port.steps());
  mine.add(port.columns()[1].width);
  mine.add(port.use_words());
  const std::optional<table_clocks> clocks = port.clocks_to_save();
  mine.add(clocks ? 1 : 0);
  for (const clock_field& field : clock_fields) {
    if (clocks) mine.add(*clocks.*field.member);
  }
  if (compares_sets()) mine.add(contents_fingerprint(port));
  if (baseline_ == nullptr) return;
  std::optional<table_changes> changes = baseline_->devices[i].advance(port, sets_);
  mine.add(changes ? 1 : 0);
  if (!changes) return;
  for (const std::size_t count : {changes->changed.size(), changes->used.size(), changes->removed.size()})
    mine.add(count);
  changes_[i] = std::make_shared<const table_changes>(std::move(*changes));
}

void table_saver::hear(device_numbers& all) {
  steps_.resize(sets_.count);
  index_t first_width = 0;
  bool changes_known = baseline_ != nullptr;
  std::vector<std::optional<index_t>> contents_at(ports_[0]->group().size());
  for (int device = 0; device < devices_->size(); ++device) {
    device_report& heard = reports_.emplace_back();
    heard.size = all.next(device);
    index_t& steps = steps_[sets_.of_device[device]];
    steps = greater(steps, all.next(device));
    const index_t width = all.next(device);
    if (device == 0) first_width = width;
    require(width == first_width, "save_checkpoint: the table ", in_quotes(name_), " has width ", first_width,
            " on device 0 and ", width, " on device ", device);
    use_words_ = std::max(use_words_, static_cast<int>(all.next(device)));
    if (all.next(device) != 0) {
      table_clocks& clocks = heard.clocks.emplace();
      for (const clock_field& field : clock_fields) clocks.*field.member = all.next(device);
      heard.cells = static_cast<index_t>(clocks.cells);
    }
    if (compares_sets()) {
      const index_t contents = all.next(device);
      const std::optional<index_t> earlier = std::exchange(contents_at[sets_.position[device]], contents);
      if (earlier && earlier != contents) saved_sets_ = sets_.count;
    }
    if (baseline_ != nullptr && !hear_changes(all, device)) changes_known = false;
  }
  if (baseline_ == nullptr) return;
  if (changes_known && baseline_->use_words == use_words_ && baseline_->saved_sets == saved_sets_)
    base_ = series_->base();
  baseline_->use_words = use_words_;
  baseline_->saved_sets = saved_sets_;
}

bool table_saver::hear_changes(device_numbers& all, int device) {
  if (all.next(device) == 0) return false;
  device_report& heard = reports_[device];
  for (index_t* count : {&heard.changed, &heard.used, &heard.removed}) *count = all.next(device);
  return true;
}

void table_saver::collect(save_list& list) {
  if (base_) list.base = base_;
  for (int set = 0; set < saved_sets_; ++set) {
    text_map& settings = list.tables[name_of_set(name_, set)];
    settings = {{"optimizer", std::string(ports_[0]->saved_optimizer())}, {"steps", std::to_string(steps_[set])}};
    if (set == 0 && saved_sets_ > 1) settings["sets"] = std::to_string(saved_sets_);
    collect_policy(set, settings, list);
    if (base_) {
      settings["holds"] = "changes";
      collect_changes(set, list);
      continue;
    }
    for (const table_column& column : with_uses(ports_[0]->columns(), use_words_)) {
      list.arrays.push_back(array_of(set, column.suffix(), column, &device_report::size, [&](int i) -> row_reader {
        return [port = ports_[i], column](interval entries) { return port->gather(column, entries); };
      }));
    }
  }
}

void table_saver::collect_changes(int set, save_list& list) const {
  const auto add = [&](std::string_view name, const table_columns& columns, index_t device_report::* length,
                       std::vector<id_index> table_changes::* entries) {
    for (const table_column& column : with_uses(columns, use_words_)) {
      list.arrays.push_back(array_of(set, concat(name, column.suffix()), column, length, [&](int i) -> row_reader {
        return [port = ports_[i], changes = changes_[i], column, entries](interval rows) {
          return port->gather(column, std::span(*changes.*entries).subspan(rows.start, rows.size()));
        };
      }));
    }
  };
  const table_column key = ports_[0]->columns()[0];
  add(changed_list, ports_[0]->columns(), &device_report::changed, &table_changes::changed);
  if (use_words_ != 0) add(used_list, {key}, &device_report::used, &table_changes::used);
  list.arrays.push_back(
      array_of(set, concat(removed_list, key.suffix()), key, &device_report::removed, [&](int i) -> row_reader {
        return [port = ports_[i], changes = changes_[i], key](interval rows) {
          std::vector<std::byte> keys(rows.size() * key.bytes());
          for (index_t k = 0; k < rows.size(); ++k)
            std::memcpy(&keys[k * key.bytes()], &changes->removed[rows.start + k], key.bytes());
          return port->upload(key, keys);
        };
      }));
}

void table_saver::collect_policy(int set, text_map& settings, save_list& list) const {
  if (use_words_ != 0) settings["order"] = use_words_ == 1 ? "last_use" : "last_use tally";
  std::vector<table_clocks> ring(ports_[0]->group().size());
  bool any = false;
  index_t cells = 0;
  for (int device = 0; device < devices_->size(); ++device) {
    const device_report& heard = reports_[device];
    if (sets_.of_device[device] != set || !heard.clocks) continue;
    any = true;
    ring[sets_.position[device]] = *heard.clocks;
    ring[sets_.position[device]].first_cell = std::exchange(cells, cells + heard.cells);
  }
  if (any) write_clocks(ring, settings);
  if (cells == 0) return;
  const table_column cell{entry_part::tally, data_type_of<std::uint64_t>()};
  list.arrays.push_back(array_of(set, admission_array, cell, &device_report::cells, [&](int i) -> row_reader {
    return [port = ports_[i], cell](interval some) {
      return block_state{port->device().backend(), nullptr, port->admission_cells() + some.start * cell.bytes(),
                         cell.shape(some.size()), cell.type.bytes};
    };
  }));
}

array_to_save table_saver::array_of(int set, std::string_view suffix, const table_column& column,
                                    index_t device_report::* length, function_ref<row_reader(int)> reader) const {
  std::vector<index_t> lengths(reports_.size());
  index_t entries = 0;
  for (std::size_t device = 0; device < reports_.size(); ++device) {
    if (sets_.of_device[device] == set) entries += lengths[device] = reports_[device].*length;
  }
  const mesh_shape line{1, {devices_->size()}};
  const dims shape = column.shape(entries);
  array_to_save array{concat(name_of_set(name_, set), suffix), column.type,
                      array_state({devices_, line}, {line, shape.rank, {{1, {0}}}, {true}, {}})};
  array.state.known.emplace(array.state.cut, shape, std::span(&lengths, 1));
  for (int i = 0; i < std::ssize(ports_); ++i) array.readers.push_back(reader(i));
  return array;
}

}  // namespace meshax::detail
