#pragma once

// Reads a saved table's entries, and sends them to their new owners.

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/restored_keys.hpp>
#include <meshax/checkpoint/table_sets.hpp>
#include <meshax/ring/counts.hpp>

namespace meshax::detail {

/// A saved table, checked against the one that it is to replace.
struct stored_table {
  std::vector<table_column> columns;
  std::vector<std::string> folders;
  std::vector<zarr_array> arrays;
  std::vector<index_t> lengths;  // of the devices that saved it
  index_t entry_bytes = 0;
  std::optional<index_t> steps;  // other tools do not record it
  bool ordered = false;          // whether the last column is last_use_column

  stored_table(const stored_folder& from, const std::string& name, const table_port& port) : columns(port.columns()) {
    if (const manifest* contents = from.contents()) read_settings(*contents, from.path_of(name), name, port);
    if (ordered) columns.push_back(last_use_column);
    for (const table_column& column : columns) {
      const std::string& folder = folders.emplace_back(from.path_of(concat(name, column.suffix)));
      const dims shape = arrays.emplace_back(describe_as(from, concat(name, column.suffix), column.type)).shape;
      require(shape == column.shape(entries()), folder, " has the shape ", shape,
              ", but the table to restore it into needs the shape ", column.shape(entries()));
      entry_bytes += column.bytes();
    }
    require(from.contents() != nullptr || !arrays[0].ours, from.path_of(name),
            " lacks its checkpoint's manifest, which has the table's count of updates; open the whole checkpoint");
    if (const manifest* contents = from.contents()) lengths = contents->arrays.at(name + ".keys").lengths[0];
  }

  index_t entries() const { return arrays[0].shape[0]; }

  /// The entries that a device reads and routes: those that it saved, if the ring is as large as it was.
  interval share_of(const device_context& device, const device_group& group, int devices) const {
    if (group.size() != devices || std::ssize(lengths) != devices) {
      return block_interval(entries(), group.size(), group.me);
    }
    const mesh_shape line{1, {devices}};
    return placement({line, 1, {{1, {0}}}, {true}, {}}, make_dims(entries()), std::span(&lengths, 1))
        .span_of(0, device.id());
  }

 private:
  void read_settings(const manifest& contents, const std::string& where, const std::string& name,
                     const table_port& port) {
    const auto found = contents.tables.find(name);
    require(found != contents.tables.end(), where, " is not a table in this checkpoint");
    text_map settings = found->second;
    require(settings["optimizer"] == port.optimizer(), where, " was trained with ", in_quotes(settings["optimizer"]),
            ", but the table to restore it into uses ", in_quotes(port.optimizer()));
    ordered = settings["order"] == "last_use";
    const std::string& text = settings["steps"];
    require(
        is_number(text) && std::from_chars(text.data(), text.data() + text.size(), steps.emplace()).ec == std::errc{},
        where, " has ", in_quotes(text), " for its count of steps");
  }
};

/// For each position on a ring, entries in host memory: a key, its row and its state, then the next.
using entry_lists = std::vector<std::vector<std::byte>>;

inline entry_lists read_and_route(device_context& device, const table_port& port, const stored_table& table,
                                  interval share) {
  std::vector<host_bytes> columns;
  for (std::size_t c = 0; c < table.columns.size(); ++c) {
    const dims shape = table.columns[c].shape(share.size());
    columns.push_back(read_to_host(table.folders[c], table.arrays[c], {dims{shape.rank, {share.start}}, shape}));
  }
  std::vector<index_t> owners(share.size());
  port.find_owners(device, columns[0].get(), owners);
  std::vector<index_t> counts(port.group().size());
  for (const index_t owner : owners) {
    require(owner >= 0 && owner < std::ssize(counts), restore_call, ": the partitioner gave position ", owner,
            " on a ring of ", counts.size(), " devices");
    ++counts[owner];
  }
  entry_lists routed(counts.size());
  for (std::size_t p = 0; p < counts.size(); ++p) routed[p].reserve(counts[p] * table.entry_bytes);
  for (index_t i = 0; i < share.size(); ++i) {
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const std::byte* from = columns[c].get() + i * table.columns[c].bytes();
      routed[owners[i]].insert(routed[owners[i]].end(), from, from + table.columns[c].bytes());
    }
  }
  return routed;
}

/// Sends each list to its position and returns what came, by sender. Collective.
inline entry_lists exchange_entries(device_context& device, const device_group& group, entry_lists outgoing) {
  const int n = group.size();
  if (n == 1) return outgoing;
  entry_lists incoming(n);
  std::swap(incoming[group.me], outgoing[group.me]);
  const operation op{restore_call};
  const ring_counts bytes = exchange_counts(device, op, group, 0, [&](int p) { return std::ssize(outgoing[p]); });
  const index_t longest = bytes.largest();
  for (int p = 0; p < n; ++p) {
    if (p != group.me) incoming[p].resize(bytes.from(p).count);
    device.count_exchange(bytes.to(p).count, bytes.from(p).count);
  }
  // The link takes records of one size, so the lists go in rounds.
  const index_t record = lesser(longest, greater(index_t{1} << 14, (index_t{1} << 23) / n));
  std::vector<std::byte> sent(record * n);
  std::vector<std::byte> received(record * n);
  for (index_t done = 0; done < longest; done += record) {
    for (int p = 0; p < n; ++p) {
      const index_t left = bytes.to(p).count - done;
      if (left > 0) std::memcpy(&sent[p * record], &outgoing[p][done], lesser(record, left));
    }
    device.link().exchange_on_host(op, group, sent, received);
    for (int p = 0; p < n; ++p) {
      const index_t left = bytes.from(p).count - done;
      if (left > 0) std::memcpy(&incoming[p][done], &received[p * record], lesser(record, left));
    }
  }
  return incoming;
}

/// The latest use among some entries of a list. The limit leaves the table's clock room to run.
inline std::uint64_t latest_use(const stored_table& table, const std::byte* entries, index_t count) {
  std::uint64_t latest = 0;
  for (index_t i = 1; i <= count; ++i) {
    std::uint64_t time = 0;
    std::memcpy(&time, entries + i * table.entry_bytes - sizeof(time), sizeof(time));
    latest = std::max(latest, time);
  }
  require(latest < std::uint64_t{1} << 63, table.folders.back(), " has ", latest,
          " for a time of use; the limit is 2^63 - 1");
  return latest;
}

inline void assign_entries(device_context& device, table_port& port, const stored_table& table,
                           const std::vector<std::byte>& list) {
  const index_t entries = std::ssize(list) / table.entry_bytes;
  const index_t batch = greater(1, (index_t{4} << 20) / table.entry_bytes);
  for (index_t first = 0; first < entries; first += batch) {
    std::vector<block_state> blocks;
    const std::byte* from = list.data() + first * table.entry_bytes;
    for (const table_column& column : table.columns) {
      const dims shape = column.shape(lesser(batch, entries - first));
      blocks.push_back(allocate_block(device.backend(), shape, column.type.bytes));
      copy_from_host(device, blocks.back(), {from, dense_strides(shape, column.type.bytes).with(0, table.entry_bytes)});
      from += column.bytes();
    }
    port.assign(blocks);
    if (table.ordered && port.evicts()) {
      port.set_last_uses(blocks[0], blocks.back(),
                         latest_use(table, list.data() + first * table.entry_bytes, blocks[0].shape[0]));
    }
  }
}

/// Every device reads a share of the entries and sends them to their owners, which make room for them.
inline restore_commit prepare_table(const std::string& name, const stored_folder& from, cluster& devices,
                                    const table_ports& ports) {
  std::vector<std::shared_ptr<const stored_table>> tables(ports.size());
  const auto lists = std::make_shared<std::vector<entry_lists>>(ports.size());
  const table_sets sets = find_sets(devices, ports, restore_call);
  first_failure failure;
  failure.attempt_on_each(devices, [&](int i, device_context& device) {
    tables[i] = std::make_shared<const stored_table>(from, saved_set(from, name, sets, device.id()), *ports[i]);
    const interval share = tables[i]->share_of(device, ports[i]->group(), devices.size());
    check_fits_in_memory(byte_size(make_dims(share.size()), tables[i]->entry_bytes), from.path_of(name));
    (*lists)[i] = read_and_route(device, *ports[i], *tables[i], share);
  });
  failure.agree(devices, restore_call);
  devices.run([&](int i, device_context& device) {
    (*lists)[i] = exchange_entries(device, ports[i]->group(), std::move((*lists)[i]));
  });
  failure.attempt_on_each(devices, [&](int i, device_context& device) {
    index_t entries = 0;
    for (const auto& list : (*lists)[i]) {
      const index_t count = std::ssize(list) / tables[i]->entry_bytes;
      if (tables[i]->ordered) latest_use(*tables[i], list.data(), count);
      entries += count;
    }
    require(entries <= ports[i]->max_size(), from.path_of(name), " has ", entries, " keys for device ", device.id(),
            ", whose table holds at most ", ports[i]->max_size(), "; raise table_options::max_bytes");
    check_restored_keys(device, *ports[i], (*lists)[i], tables[i]->entry_bytes, from.path_of(name));
    ports[i]->reserve(entries);
  });
  failure.agree(devices, restore_call);
  return [&devices, ports, tables, lists] {
    devices.run([&](int i, device_context& device) {
      ports[i]->reset(tables[i]->steps);
      for (const auto& list : (*lists)[i]) assign_entries(device, *ports[i], *tables[i], list);
      (*lists)[i].clear();
    });
  };
}

}  // namespace meshax::detail
