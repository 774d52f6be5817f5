#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <meshax/checkpoint/table_port.hpp>

namespace meshax::detail {

struct table_summary {
  index_t size = 0;
  index_t steps = 0;
  index_t width = 0;
  index_t position = 0;
  index_t evicts = 0;
};

/// A ring over some of the mesh's axes has replicas of its tables, of which those on device 0's ring are saved.
inline void collect_table(const std::string& name, const std::shared_ptr<cluster>& devices, const table_ports& ports,
                          save_list& list) {
  std::vector<std::vector<block_state>> blocks(ports.size());
  std::vector<table_summary> all(ports.size());
  devices->run([&](int i, device_context& /*device*/) {
    blocks[i] = ports[i]->blocks();
    all[i] = {blocks[i][0].shape[0], ports[i]->steps(), ports[i]->columns()[1].width, ports[i]->group().me,
              ports[i]->evicts() ? 1 : 0};
  });
  if (!devices->all_local()) all = gather_from_processes(*devices, "save_checkpoint", table_summary(all[0]));

  std::vector<index_t> lengths(all.size());
  std::vector<int> first_at(all.size(), -1);
  index_t entries = 0;
  index_t steps = 0;
  for (int device = 0; device < devices->size(); ++device) {
    const table_summary& table = all[device];
    int& first = first_at[table.position];
    if (first < 0) {
      first = device;
      entries += lengths[device] = table.size;
    }
    require(table.width == all[0].width, "save_checkpoint: the table ", in_quotes(name), " has width ", all[0].width,
            " on device 0 and ", table.width, " on device ", device);
    require(table.size == all[first].size, "save_checkpoint: the table ", in_quotes(name), " has ", all[first].size,
            " keys on device ", first, " and ", table.size, " on its replica, device ", device);
    steps = greater(steps, table.steps);
  }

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
  for (std::size_t c = 0; c < columns.size(); ++c) {
    const dims shape = columns[c].shape(entries);
    array_state state({devices, line}, {line, shape.rank, {{1, {0}}}, {true}, {}});
    state.known.emplace(state.cut, shape, std::span(&lengths, 1));
    for (std::size_t i = 0; i < ports.size(); ++i) state.locals[i] = blocks[i][c];
    list.arrays.push_back({concat(name, columns[c].suffix), columns[c].type, std::move(state)});
  }
  list.tables[name] = {{"optimizer", std::string(ports[0]->optimizer())}, {"steps", std::to_string(steps)}};
  if (ordered) list.tables[name]["order"] = "last_use";
}

}  // namespace meshax::detail
