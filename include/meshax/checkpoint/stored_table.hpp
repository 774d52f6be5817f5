#pragma once

// A saved table, checked against the one that it is to go into: lists of entries, to be taken in order.

#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/table_sets.hpp>

namespace meshax::detail {

enum class list_kind : std::uint8_t { entries, removed, used };

struct stored_list {
  list_kind kind;
  table_columns columns;
  int use_words = 0;  // the last of the columns
  std::vector<stored_array> arrays{};
  index_t entry_bytes = 0;

  /// The entries that each position of the ring reads and routes. If the ring is as large as it was, they are those
  /// that the device at its place saved, so that none moves unless the partitioner has changed.
  std::vector<interval> shares{};

  index_t size() const { return arrays[0].shape[0]; }
};

/// What the names of a table's keys, rows and state start with.
MESHAX_INLINE std::string entries_name(const manifest& contents, const std::string& table);

class stored_table {
 public:
  MESHAX_INLINE stored_table(restore_source& source, std::string saved_as, const table_port& port,
                             const table_sets& sets);

  /// What a device at that position goes on from, if its table has that many cells.
  MESHAX_INLINE table_clocks clocks_for(const device_group& ring, std::uint64_t cells) const;

  /// Whether the keys' ages in steps would mean nothing on such a ring.
  MESHAX_INLINE bool loses_ages(const device_group& ring) const;

  std::string name;
  std::string where;
  std::vector<stored_list> lists;
  std::optional<index_t> steps;  // other tools do not record it
  int use_words = 0;
  std::vector<table_clocks> clocks;  // for each position of the ring that saved it, if any has a policy
  std::optional<stored_array> admission;

  std::optional<save_identity> identity;  // of the checkpoint, if it is ours
  std::optional<save_identity> base;      // if the lists are to change the table, and not to replace it

  /// Whether a save of the restored entries would write the same.
  bool verbatim = false;

 private:
  MESHAX_INLINE void read_last_link(const stored_folder& from, const table_port& port);

  /// Puts the link's lists first.
  MESHAX_INLINE void add_link(const stored_folder& from, const restore_options& options, const table_port& port,
                              const table_sets& sets);
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/stored_table.ipp>
#endif
