#pragma once

#include <algorithm>

#include <meshax/checkpoint/table_sets.hpp>

namespace meshax::detail {

table_sets find_sets(const device_group& ring, int devices) {
  table_sets sets{std::vector<int>(devices, -1), std::vector<int>(devices)};
  for (int first = 0; first < devices; ++first) {
    if (sets.of_device[first] >= 0) continue;
    for (int p = 0; p < ring.size(); ++p) {
      const int device = first + ring.members[p] - ring.members[0];
      sets.of_device.at(device) = sets.count;
      sets.position[device] = p;
      sets.fingerprint = fingerprint(sets.fingerprint, device, p);
    }
    ++sets.count;
  }
  return sets;
}

std::string name_of_set(const std::string& name, int set) { return set == 0 ? name : concat(name, ".set", set); }

std::vector<std::string> saved_sets(const stored_folder& from, const std::string& name, const table_sets& sets) {
  const manifest* contents = from.contents();
  const auto has_sets = [&](const std::string& table) {
    return contents != nullptr && contents->tables.contains(table) && contents->tables.at(table).contains("sets");
  };
  if (constexpr std::string_view first = ".set0"; name.ends_with(first)) {
    std::string whole = name.substr(0, name.size() - first.size());
    if (has_sets(whole) && !contents->tables.contains(name)) return {whole};
  }
  if (!has_sets(name)) return {name};
  const std::string& saved = contents->tables.at(name).at("sets");
  require(saved == std::to_string(sets.count), from.path_of(name), " has ", saved,
          " different sets of tables, one for each ring of the mesh that saved it, but this mesh has ", sets.count,
          "; restore it on a mesh with as many rings, or name one set, as in ", in_quotes(name + ".set0"));
  std::vector<std::string> all;
  all.reserve(sets.count);
  for (int set = 0; set < sets.count; ++set) all.push_back(name_of_set(name, set));
  return all;
}

std::uint64_t contents_fingerprint(const table_port& port) {
  const table_clocks clocks = port.clocks_to_save().value_or(table_clocks{});
  std::uint64_t sum = fingerprint(port.steps());
  for (const clock_field& field : clock_fields) sum = fingerprint(sum, clocks.*field.member);
  std::vector<std::uint64_t> cells;
  for (std::uint64_t first = 0; first < clocks.cells; first += cells.size()) {
    cells.resize(std::min(clocks.cells - first, std::uint64_t{1} << 17));
    port.device().download(as_bytes(cells.data()), port.admission_cells() + first * sizeof(cells[0]),
                           cells.size() * sizeof(cells[0]));
    for (const std::uint64_t cell : cells) sum = fingerprint(sum, cell);
  }
  port.for_each_digest([&](id_index /*entry*/, std::uint64_t key, const entry_digests& digests) {
    sum += fingerprint(key, digests.record, digests.use);
  });
  return sum;
}

}  // namespace meshax::detail
