#pragma once

// Reads a saved table's entries, sorts them by their new owners, and assigns those that arrive.

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <meshax/checkpoint/restored_keys.hpp>
#include <meshax/checkpoint/table_sets.hpp>

namespace meshax::detail {

/// A saved table, checked against the one that it is to replace.
struct stored_table {
  std::vector<table_column> columns;
  std::vector<stored_array> arrays;
  std::vector<index_t> lengths;  // of the devices that saved it
  index_t entry_bytes = 0;
  std::optional<index_t> steps;  // other tools do not record it
  bool ordered = false;          // whether the last column is last_use_column

  stored_table(const stored_folder& from, const std::string& name, const table_port& port,
               const restore_options& options)
      : columns(port.columns()) {
    if (port.rows_alone()) steps = 0;
    if (const manifest* contents = from.contents()) read_settings(*contents, from.path_of(name), name, port);
    if (ordered) columns.push_back(last_use_column);
    for (const table_column& column : columns) {
      const std::string folder = from.path_of(concat(name, column.suffix));
      const dims shape =
          arrays.emplace_back(describe_as(from, concat(name, column.suffix), column.type, options)).shape;
      require(shape == column.shape(entries()), folder, " has the shape ", shape,
              ", but the table to restore it into needs the shape ", column.shape(entries()));
      entry_bytes += column.bytes();
    }
    require(from.contents() != nullptr || !arrays[0].ours, from.path_of(name),
            " lacks its checkpoint's manifest, which has the table's count of updates; open the whole checkpoint");
    if (const manifest* contents = from.contents()) lengths = contents->arrays.at(name + ".keys").lengths[0];
  }

  index_t entries() const { return arrays[0].shape[0]; }

  /// The entries that a device reads and routes. If the ring is as large as it was, they are those that the device at
  /// its place saved, so that none moves unless the partitioner has changed.
  interval share_of(int device, const device_group& ring, const table_sets& sets) const {
    std::vector<int> savers;
    for (int id = 0; id < std::ssize(lengths); ++id) {
      if (lengths[id] != 0) savers.push_back(id);
    }
    const auto in_one_set = [&](int id) { return sets.of_device[id] == sets.of_device[savers[0]]; };
    int saver = 0;
    if (lengths.size() == sets.of_device.size() && !savers.empty() && std::ranges::all_of(savers, in_one_set)) {
      while (!in_one_set(saver) || sets.position[saver] != ring.me) ++saver;
    } else if (std::ssize(savers) == ring.size()) {
      saver = savers[std::ranges::count_if(ring.members, [&](int id) { return id < device; })];
    } else {
      return block_interval(entries(), ring.size(), ring.me);
    }
    const mesh_shape line{1, {static_cast<int>(lengths.size())}};
    return placement({line, 1, {{1, {0}}}, {true}, {}}, make_dims(entries()), std::span(&lengths, 1)).span_of(0, saver);
  }

 private:
  void read_settings(const manifest& contents, const std::string& where, const std::string& name,
                     const table_port& port) {
    const auto found = contents.tables.find(name);
    require(found != contents.tables.end(), where, " is not a table in this checkpoint");
    if (port.rows_alone()) return;
    text_map settings = found->second;
    require(settings["optimizer"] != no_optimizer || port.optimizer() == no_optimizer, where,
            " was saved as rows alone; restore it into a collection, with rows_alone");
    require(settings["optimizer"] == port.optimizer(), where, " was trained with ", in_quotes(settings["optimizer"]),
            ", but the table to restore it into uses ", in_quotes(port.optimizer()));
    ordered = settings["order"] == "last_use";
    const std::string& text = settings["steps"];
    require(
        is_number(text) && std::from_chars(text.data(), text.data() + text.size(), steps.emplace()).ec == std::errc{},
        where, " has ", in_quotes(text), " for its count of steps");
  }
};

inline routed_entries read_and_route(device_context& device, const table_port& port, const stored_table& table,
                                     interval share) {
  std::vector<host_bytes> columns;
  for (std::size_t c = 0; c < table.columns.size(); ++c) {
    const dims shape = table.columns[c].shape(share.size());
    columns.push_back(read_to_host(table.arrays[c], {dims{shape.rank, {share.start}}, shape}));
  }
  std::vector<index_t> owners(share.size());
  port.find_owners(device, columns[0].get(), owners);
  std::vector<index_t> counts(port.group().size());
  for (const index_t owner : owners) {
    require(owner >= 0 && owner < std::ssize(counts), restore_call, ": the partitioner gave position ", owner,
            " on a ring of ", counts.size(), " devices");
    ++counts[owner];
  }
  std::vector<std::vector<std::byte>> routed(counts.size());
  for (std::size_t p = 0; p < counts.size(); ++p) routed[p].reserve(counts[p] * table.entry_bytes);
  for (index_t i = 0; i < share.size(); ++i) {
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const std::byte* from = columns[c].get() + i * table.columns[c].bytes();
      routed[owners[i]].insert(routed[owners[i]].end(), from, from + table.columns[c].bytes());
    }
  }
  return {&port.group(), std::move(routed)};
}

/// The latest use among some entries of a list. The limit leaves the table's clock room to run.
inline std::uint64_t latest_use(const stored_table& table, const std::byte* entries, index_t count) {
  std::uint64_t latest = 0;
  for (index_t i = 1; i <= count; ++i) {
    std::uint64_t time = 0;
    std::memcpy(&time, entries + i * table.entry_bytes - sizeof(time), sizeof(time));
    latest = std::max(latest, time);
  }
  require(latest < std::uint64_t{1} << 63, table.arrays.back().store->where(table.arrays.back().folder), " has ",
          latest, " for a time of use; the limit is 2^63 - 1");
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

/// Every device reads a share of the entries, which go to their owners, and those make room for them.
class table_restorer final : public item_restorer {
 public:
  table_restorer(std::string name, int devices, table_ports ports)
      : name_(std::move(name)),
        ports_(std::move(ports)),
        sets_(find_sets(ports_[0]->group(), devices)),
        tables_(ports_.size()),
        entries_(ports_.size()) {}

  std::uint64_t signature() const override { return sets_.fingerprint; }

  void open(const stored_folder& from, const restore_options& options) override {
    from_ = &from;
    options_ = options;
  }

  void read(int i, device_context& device) override {
    tables_[i] =
        std::make_unique<stored_table>(*from_, saved_set(*from_, name_, sets_, device.id()), *ports_[i], options_);
    const interval share = tables_[i]->share_of(device.id(), ports_[i]->group(), sets_);
    check_fits_in_memory(byte_size(make_dims(share.size()), tables_[i]->entry_bytes), from_->path_of(name_));
    entries_[i] = read_and_route(device, *ports_[i], *tables_[i], share);
  }

  void list_entries(int i, std::vector<routed_entries*>& all) override { all.push_back(&entries_[i]); }

  void verify(int i, device_context& device) override {
    const stored_table& table = *tables_[i];
    const std::string where = from_->path_of(name_);
    index_t total = 0;
    for (const auto& list : entries_[i].lists) {
      const index_t count = std::ssize(list) / table.entry_bytes;
      if (table.ordered) latest_use(table, list.data(), count);
      total += count;
    }
    require(total <= ports_[i]->max_size(), where, " has ", total, " keys for device ", device.id(),
            ", whose table holds at most ", ports_[i]->max_size(), "; raise table_options::max_bytes");
    check_restored_keys(device, *ports_[i], entries_[i].lists, table.entry_bytes, where);
    ports_[i]->reserve(total);
  }

  void commit(int i, device_context& device) override {
    ports_[i]->reset(tables_[i]->steps);
    for (const auto& list : entries_[i].lists) assign_entries(device, *ports_[i], *tables_[i], list);
    entries_[i].lists.clear();
  }

 private:
  std::string name_;
  table_ports ports_;
  table_sets sets_;
  const stored_folder* from_ = nullptr;
  restore_options options_;
  std::vector<std::unique_ptr<stored_table>> tables_;  // for each local device
  std::vector<routed_entries> entries_;
};

}  // namespace meshax::detail
