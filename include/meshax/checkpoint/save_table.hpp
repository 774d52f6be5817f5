#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <meshax/checkpoint/table_sets.hpp>

namespace meshax::detail {

struct table_summary {
  index_t size = 0;
  index_t steps = 0;
  index_t width = 0;
  index_t position = 0;
  index_t evicts = 0;
  std::uint64_t contents = 0;  // a fingerprint, if there are several sets
};

/// Every device's summary, once each has checked that its table holds the keys that its ring gives it. Collective.
inline std::vector<table_summary> summarise_tables(const std::string& name, cluster& devices, const table_ports& ports,
                                                   const table_sets& sets,
                                                   std::vector<std::vector<block_state>>& blocks) {
  std::vector<table_summary> all(ports.size());
  first_failure failure;
  failure.attempt_on_each(devices, [&](int i, device_context& device) {
    const table_port& port = *ports[i];
    if (const std::optional<std::string> key = port.stray_key()) {
      fail("save_checkpoint: the table ", in_quotes(name), " has key ", *key, " on device ", device.id(),
           ", but the item's ring gives that key to another device; name the ring that routes to the table");
    }
    blocks[i] = port.blocks();
    all[i] = {blocks[i][0].shape[0], port.steps(), port.columns()[1].width, port.group().me, port.evicts() ? 1 : 0};
    if (sets.count > 1) all[i].contents = contents_fingerprint(device, port);
  });
  failure.agree(devices, "save_checkpoint");
  if (!devices.all_local()) all = gather_from_processes(devices, "save_checkpoint", table_summary(all[0]));
  for (std::size_t device = 0; device < all.size(); ++device) {
    require(all[device].width == all[0].width, "save_checkpoint: the table ", in_quotes(name), " has width ",
            all[0].width, " on device 0 and ", all[device].width, " on device ", device);
  }
  return all;
}

/// Whether all the devices with one position on their rings have the same table.
inline bool sets_are_equal(const std::vector<table_summary>& all) {
  std::vector<const table_summary*> first_at(all.size());
  for (const table_summary& table : all) {
    const table_summary*& first = first_at[table.position];
    if (first == nullptr) first = &table;
    if (table.contents != first->contents) return false;
  }
  return true;
}

inline void collect_table(const std::string& name, const std::shared_ptr<cluster>& devices, const table_ports& ports,
                          save_list& list) {
  const table_sets sets = find_sets(*devices, ports, "save_checkpoint");
  std::vector<std::vector<block_state>> blocks(ports.size());
  const std::vector<table_summary> all = summarise_tables(name, *devices, ports, sets, blocks);

  std::vector<table_column> columns = ports[0]->columns();
  const bool ordered = std::ranges::any_of(all, [](const table_summary& table) { return table.evicts != 0; });
  if (ordered) {
    devices->run([&](int i, device_context& /*device*/) {
      blocks[i].resize(columns.size());
      blocks[i].push_back(ports[i]->last_uses());
    });
    columns.push_back(last_use_column);
  }
  const mesh_shape line{1, {devices->size()}};
  const int saved_sets = sets_are_equal(all) ? 1 : sets.count;
  for (int set = 0; set < saved_sets; ++set) {
    std::vector<index_t> lengths(all.size());
    index_t entries = 0;
    index_t steps = 0;
    for (std::size_t device = 0; device < all.size(); ++device) {
      if (sets.of_device[device] != set) continue;
      entries += lengths[device] = all[device].size;
      steps = greater(steps, all[device].steps);
    }
    const std::string saved_as = name_of_set(name, set);
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const dims shape = columns[c].shape(entries);
      array_state state({devices, line}, {line, shape.rank, {{1, {0}}}, {true}, {}});
      state.known.emplace(state.cut, shape, std::span(&lengths, 1));
      for (std::size_t i = 0; i < ports.size(); ++i) state.locals[i] = blocks[i][c];
      list.arrays.push_back({concat(saved_as, columns[c].suffix), columns[c].type, std::move(state)});
    }
    text_map& settings = list.tables[saved_as];
    settings = {{"optimizer", std::string(ports[0]->optimizer())}, {"steps", std::to_string(steps)}};
    if (ordered) settings["order"] = "last_use";
    if (set == 0 && saved_sets > 1) settings["sets"] = std::to_string(saved_sets);
  }
}

}  // namespace meshax::detail
