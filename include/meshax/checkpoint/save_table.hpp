#pragma once

// Lists a table's arrays for a save: all its entries, or what has changed since an earlier one. The arrays have no
// memory of their own, and are read from the table a piece at a time.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/delta_save.hpp>

namespace meshax::detail {

class table_saver final : public item_saver {
 public:
  MESHAX_INLINE table_saver(std::string name, std::shared_ptr<cluster> devices, table_ports ports);

  std::uint64_t signature() const override { return sets_.fingerprint; }
  MESHAX_INLINE void follow(delta_save& series) override;
  MESHAX_INLINE void report(int i, device_context& device, number_list& mine) override;
  MESHAX_INLINE void hear(device_numbers& all) override;
  MESHAX_INLINE void collect(save_list& list) override;

 private:
  struct device_report {
    index_t size = 0;
    index_t changed = 0;
    index_t used = 0;
    index_t removed = 0;
    index_t cells = 0;
    std::optional<table_clocks> clocks;
  };

  bool compares_sets() const { return sets_.count > 1 && !ports_[0]->trains_as_one(); }

  /// Returns whether the device knows its changes.
  MESHAX_INLINE bool hear_changes(device_numbers& all, int device);

  MESHAX_INLINE void collect_changes(int set, save_list& list) const;
  MESHAX_INLINE void collect_policy(int set, text_map& settings, save_list& list) const;

  /// An array with `length` entries of each of the set's devices. `reader(i)` gives those of a local one.
  MESHAX_INLINE array_to_save array_of(int set, std::string_view suffix, const table_column& column,
                                       index_t device_report::* length, function_ref<row_reader(int)> reader) const;

  std::string name_;
  std::shared_ptr<cluster> devices_;
  table_ports ports_;
  table_sets sets_;
  const delta_save* series_ = nullptr;
  table_baseline* baseline_ = nullptr;
  std::vector<std::shared_ptr<const table_changes>> changes_;  // for each local device that knows them

  std::vector<device_report> reports_;  // for each device
  std::vector<index_t> steps_;          // for each set
  int use_words_ = 0;                   // the most on any device
  int saved_sets_ = 1;                  // Sets that are equal are saved once.
  std::optional<save_identity> base_;   // if only changes are saved
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/save_table.ipp>
#endif
