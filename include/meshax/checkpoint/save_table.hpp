#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <meshax/checkpoint/table_sets.hpp>

namespace meshax::detail {

class table_saver final : public item_saver {
 public:
  table_saver(std::string name, std::shared_ptr<cluster> devices, table_ports ports)
      : name_(std::move(name)),
        devices_(std::move(devices)),
        ports_(std::move(ports)),
        sets_(find_sets(ports_[0]->group(), devices_->size())),
        blocks_(ports_.size()) {}

  std::uint64_t signature() const override { return sets_.fingerprint; }

  void report(int i, device_context& device, number_list& mine) override {
    const table_port& port = *ports_[i];
    if (const std::optional<std::string> key = port.stray_key()) {
      fail("save_checkpoint: the table ", in_quotes(name_), " has key ", *key, " on device ", device.id(),
           ", but the item's ring gives that key to another device; name the ring that routes to the table");
    }
    blocks_[i] = port.blocks();
    mine.add(blocks_[i][0].shape[0]);
    mine.add(port.steps());
    mine.add(port.columns()[1].width);
    mine.add(port.evicts() ? 1 : 0);
    if (compares_sets()) mine.add(contents_fingerprint(device, port));
  }

  void hear(device_numbers& all) override {
    steps_.resize(sets_.count);
    index_t first_width = 0;
    std::vector<std::optional<index_t>> contents_at(ports_[0]->group().size());
    for (int device = 0; device < devices_->size(); ++device) {
      sizes_.push_back(all.next(device));
      index_t& steps = steps_[sets_.of_device[device]];
      steps = greater(steps, all.next(device));
      const index_t width = all.next(device);
      if (device == 0) first_width = width;
      require(width == first_width, "save_checkpoint: the table ", in_quotes(name_), " has width ", first_width,
              " on device 0 and ", width, " on device ", device);
      if (all.next(device) != 0) ordered_ = true;
      if (!compares_sets()) continue;
      const index_t contents = all.next(device);
      const std::optional<index_t> earlier = std::exchange(contents_at[sets_.position[device]], contents);
      if (earlier && earlier != contents) saved_sets_ = sets_.count;
    }
  }

  void collect(save_list& list) override {
    std::vector<table_column> columns = ports_[0]->columns();
    if (ordered_) {
      devices_->run([&](int i, device_context& /*device*/) {
        blocks_[i].resize(columns.size());
        blocks_[i].push_back(ports_[i]->last_uses());
      });
      columns.push_back(last_use_column);
    }
    for (int set = 0; set < saved_sets_; ++set) collect_set(set, columns, list);
  }

 private:
  bool compares_sets() const { return sets_.count > 1 && !ports_[0]->trains_as_one(); }

  void collect_set(int set, const std::vector<table_column>& columns, save_list& list) const {
    std::vector<index_t> lengths(sizes_.size());
    index_t entries = 0;
    for (std::size_t device = 0; device < sizes_.size(); ++device) {
      if (sets_.of_device[device] == set) entries += lengths[device] = sizes_[device];
    }
    const mesh_shape line{1, {devices_->size()}};
    const std::string saved_as = name_of_set(name_, set);
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const dims shape = columns[c].shape(entries);
      array_state state({devices_, line}, {line, shape.rank, {{1, {0}}}, {true}, {}});
      state.known.emplace(state.cut, shape, std::span(&lengths, 1));
      for (std::size_t i = 0; i < ports_.size(); ++i) state.locals[i] = blocks_[i][c];
      list.arrays.push_back({concat(saved_as, columns[c].suffix), columns[c].type, std::move(state)});
    }
    text_map& settings = list.tables[saved_as];
    const std::string_view optimizer = ports_[0]->rows_alone() ? no_optimizer : ports_[0]->optimizer();
    settings = {{"optimizer", std::string(optimizer)}, {"steps", std::to_string(steps_[set])}};
    if (ordered_) settings["order"] = "last_use";
    if (set == 0 && saved_sets_ > 1) settings["sets"] = std::to_string(saved_sets_);
  }

  std::string name_;
  std::shared_ptr<cluster> devices_;
  table_ports ports_;
  table_sets sets_;
  std::vector<std::vector<block_state>> blocks_;  // for each local device, for each column
  std::vector<index_t> sizes_;                    // for each device
  std::vector<index_t> steps_;                    // for each set
  bool ordered_ = false;                          // whether any device's table evicts
  int saved_sets_ = 1;                            // Sets that are equal are saved once.
};

}  // namespace meshax::detail
