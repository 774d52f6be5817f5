#pragma once

#include <algorithm>
#include <charconv>
#include <iterator>
#include <numeric>

#include <meshax/checkpoint/stored_table.hpp>

namespace meshax::detail {

inline std::string setting_of(const text_map& settings, const char* key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

inline bool holds_changes(const stored_folder& from, const std::string& table) {
  return from.contents() != nullptr && entries_name(*from.contents(), table) != table;
}

/// Null for another tool's folder.
inline const text_map* checked_settings(const stored_folder& from, const std::string& name, const table_port& port) {
  if (from.contents() == nullptr) return nullptr;
  const std::string where = from.path_of(name);
  const auto found = from.contents()->tables.find(name);
  require(found != from.contents()->tables.end(), where, " is not a table in this checkpoint");
  if (port.rows_alone()) return &found->second;
  const std::string optimizer = setting_of(found->second, "optimizer");
  require(optimizer != no_optimizer || port.optimizer() == no_optimizer, where,
          " was saved as rows alone; restore it into a collection, with rows_alone");
  require(optimizer == port.optimizer(), where, " was trained with ", in_quotes(optimizer),
          ", but the table to restore it into uses ", in_quotes(port.optimizer()));
  return &found->second;
}

inline int use_words_in(const text_map* settings, const table_port& port) {
  const std::string order = settings == nullptr || port.rows_alone() ? "" : setting_of(*settings, "order");
  return order == "last_use" ? 1 : order == "last_use tally" ? 2 : 0;
}

/// `lengths` are those of the devices that saved the entries, if that is known.
inline std::vector<interval> shares_of(index_t entries, const std::vector<index_t>& lengths, const device_group& ring,
                                       const table_sets& sets) {
  std::vector<int> savers;
  for (int id = 0; id < std::ssize(lengths); ++id) {
    if (lengths[id] != 0) savers.push_back(id);
  }
  const auto in_one_set = [&](int id) { return sets.of_device[id] == sets.of_device[savers[0]]; };
  const bool same_mesh =
      lengths.size() == sets.of_device.size() && !savers.empty() && std::ranges::all_of(savers, in_one_set);
  std::vector<interval> shares(ring.size());
  if (!same_mesh && std::ssize(savers) != ring.size()) {
    for (int p = 0; p < ring.size(); ++p) shares[p] = block_interval(entries, ring.size(), p);
    return shares;
  }
  std::vector<int> by_device(ring.size());
  std::iota(by_device.begin(), by_device.end(), 0);
  std::ranges::sort(by_device, {}, [&](int p) { return ring.members[p]; });
  const mesh_shape line{1, {static_cast<int>(lengths.size())}};
  const placement saved({line, 1, {{1, {0}}}, {true}, {}}, make_dims(entries), std::span(&lengths, 1));
  for (std::size_t k = 0; k < savers.size(); ++k)
    shares[same_mesh ? sets.position[savers[k]] : by_device[k]] = saved.span_of(0, savers[k]);
  return shares;
}

std::string entries_name(const manifest& contents, const std::string& table) {
  const auto found = contents.tables.find(table);
  return concat(table, found != contents.tables.end() && found->second.contains("holds") ? changed_list : "");
}

stored_table::stored_table(restore_source& source, std::string saved_as, const table_port& port, const table_sets& sets)
    : name(std::move(saved_as)), where(source.last().path_of(name)) {
  read_last_link(source.last(), port);
  if (source.applies && holds_changes(source.last(), name)) base = source.last().base();
  for (std::size_t back = 0;; ++back) {
    const stored_folder& link = source.chain.at(back);
    add_link(link, source.options, port, sets);
    if (base || !holds_changes(link, name)) break;
  }
}

void stored_table::read_last_link(const stored_folder& from, const table_port& port) {
  if (port.rows_alone()) steps = 0;
  const text_map* settings = checked_settings(from, name, port);
  if (settings == nullptr) return;
  identity = from.contents()->identity();
  verbatim = setting_of(*settings, "optimizer") == port.saved_optimizer();
  if (port.rows_alone()) return;
  const std::string text = setting_of(*settings, "steps");
  require(is_number(text) && std::from_chars(text.data(), text.data() + text.size(), steps.emplace()).ec == std::errc{},
          where, " has ", in_quotes(text), " for its count of steps");
  use_words = use_words_in(settings, port);
  clocks = parse_clocks(*settings, where);
  for (const table_clocks& saver : clocks) {
    if (saver.cells == 0) continue;
    if (!admission) admission = describe_as(from, concat(name, admission_array), data_type_of<std::uint64_t>(), {});
    require(admission->shape.rank == 1 && static_cast<index_t>(saver.first_cell + saver.cells) <= admission->shape[0],
            where, admission_array, " has the shape ", admission->shape, ", but the manifest gives a device ",
            saver.cells, " cells from number ", saver.first_cell, " on");
  }
}

void stored_table::add_link(const stored_folder& from, const restore_options& options, const table_port& port,
                            const table_sets& sets) {
  const int words = use_words_in(checked_settings(from, name, port), port);
  std::vector<stored_list> added;
  const auto add = [&](list_kind kind, std::string_view part, const table_columns& columns, int uses) {
    stored_list& list = added.emplace_back(stored_list{kind, with_uses(columns, uses), uses});
    for (const table_column& column : list.columns) {
      const std::string array = concat(name, part, column.suffix());
      const stored_array& found = list.arrays.emplace_back(describe_as(from, array, column.type, options));
      require(found.shape == column.shape(list.size()), from.path_of(array), " has the shape ", found.shape,
              ", but the table to restore it into needs the shape ", column.shape(list.size()));
      list.entry_bytes += column.bytes();
      if (found.conversion || !found.checksums) verbatim = false;
    }
    const manifest* contents = from.contents();
    require(contents != nullptr || !list.arrays[0].ours, where,
            " lacks its checkpoint's manifest, which has the table's count of updates; open the whole checkpoint");
    const std::string keys = concat(name, part, columns[0].suffix());
    list.shares =
        shares_of(list.size(), contents != nullptr ? contents->arrays.at(keys).lengths[0] : std::vector<index_t>{},
                  port.group(), sets);
  };
  const table_columns columns = port.columns();
  const bool changes = holds_changes(from, name);
  if (changes) add(list_kind::removed, removed_list, {columns[0]}, 0);
  add(list_kind::entries, changes ? changed_list : "", columns, words);
  if (changes && words != 0) add(list_kind::used, used_list, {columns[0]}, words);
  lists.insert(lists.begin(), std::make_move_iterator(added.begin()), std::make_move_iterator(added.end()));
}

table_clocks stored_table::clocks_for(const device_group& ring, std::uint64_t cells) const {
  table_clocks own;
  if (std::ssize(clocks) == ring.size()) {
    own = clocks[ring.me];
  } else {
    for (const table_clocks& saver : clocks) {
      own.now = std::max(own.now, saver.now);
      own.step = std::max(own.step, saver.step);
      own.era = std::max(own.era, saver.era);
    }
  }
  if (own.cells != cells) own.arrivals = own.looked_up = own.cells = 0;
  return own;
}

bool stored_table::loses_ages(const device_group& ring) const {
  return std::ssize(clocks) != ring.size() &&
         std::ranges::any_of(clocks, [&](const table_clocks& saver) { return saver.step != clocks[0].step; });
}

}  // namespace meshax::detail
