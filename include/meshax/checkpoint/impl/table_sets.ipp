#pragma once

#include <cstring>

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

std::string saved_set(const stored_folder& from, const std::string& name, const table_sets& sets, int device) {
  const manifest* contents = from.contents();
  const auto has_sets = [&](const std::string& table) {
    return contents != nullptr && contents->tables.contains(table) && contents->tables.at(table).contains("sets");
  };
  if (constexpr std::string_view first = ".set0"; name.ends_with(first)) {
    std::string whole = name.substr(0, name.size() - first.size());
    if (has_sets(whole) && !contents->tables.contains(name)) return whole;
  }
  if (!has_sets(name)) return name;
  const std::string& saved = contents->tables.at(name).at("sets");
  require(saved == std::to_string(sets.count), from.path_of(name), " has ", saved,
          " different sets of tables, one for each ring of the mesh that saved it, but this mesh has ", sets.count,
          "; restore it on a mesh with as many rings, or name one set, as in ", in_quotes(name + ".set0"));
  return name_of_set(name, sets.of_device[device]);
}

std::uint64_t contents_fingerprint(device_context& device, const table_port& port) {
  std::vector<table_column> columns = port.columns();
  std::vector<block_state> blocks = port.blocks();
  if (port.evicts()) {
    blocks.resize(columns.size());
    blocks.push_back(port.last_uses());
    columns.push_back(last_use_column);
  }
  const index_t size = blocks[0].shape[0];
  const auto stride_of = [&](std::size_t c) { return dense_strides(blocks[c].shape, blocks[c].element_bytes)[0]; };
  const index_t batch = greater(1, (index_t{4} << 20) / stride_of(1));
  std::uint64_t sum = fingerprint(port.steps());
  std::vector<std::byte> bytes;
  for (index_t first = 0; first < size; first += batch) {
    const index_t count = lesser(batch, size - first);
    std::vector<std::uint64_t> hashes(count);
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const index_t stride = stride_of(c);
      const index_t length = columns[c].bytes();
      bytes.resize((count - 1) * stride + length);
      device.download(bytes.data(), blocks[c].data + first * stride, bytes.size());
      for (index_t i = 0; i < count; ++i) {
        for (index_t at = 0; at < length; at += 8) {
          std::uint64_t word = 0;
          std::memcpy(&word, &bytes[i * stride + at], lesser(8, length - at));
          hashes[i] = fingerprint(hashes[i], word);
        }
      }
    }
    for (const std::uint64_t hash : hashes) sum += hash;
  }
  return sum;
}

}  // namespace meshax::detail
