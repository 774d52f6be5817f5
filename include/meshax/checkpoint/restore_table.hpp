#pragma once

// Takes tables through a restore: a pass that verifies everything, and one that fills them.

#include <memory>
#include <string>
#include <vector>

#include <meshax/checkpoint/delta_save.hpp>
#include <meshax/checkpoint/table_fill.hpp>

namespace meshax::detail {

class table_restorer final : public item_restorer {
 public:
  MESHAX_INLINE table_restorer(std::string name, int devices, table_ports ports);

  std::uint64_t signature() const override { return sets_.fingerprint; }
  MESHAX_INLINE void open(restore_source& source) override;
  void list_tables(std::vector<table_restorer*>& all) override { all.push_back(this); }

  /// Throws unless the table is what a delta that is to be applied builds on.
  MESHAX_INLINE void read(int i, device_context& device) override;

  MESHAX_INLINE streamed_table check(int i, entry_routes routes);

  /// After the check. Throws if the table cannot take the entries, and makes room for them.
  MESHAX_INLINE void prepare(int i);

  /// The series will be able to go on with deltas.
  MESHAX_INLINE void follow(save_baseline& series);

  MESHAX_INLINE streamed_table fill(int i);

  /// After the fill.
  MESHAX_INLINE void finish(int i);

  /// After a fill has failed on any device.
  MESHAX_INLINE void break_off();

 private:
  struct device_part {
    table_verdict verdict;
    bool verbatim = false;
  };

  MESHAX_INLINE const stored_table& stored(int i) const;
  MESHAX_INLINE std::uint64_t source_of(int i, const save_identity& saved) const;

  std::string name_;
  table_ports ports_;
  table_sets sets_;
  std::vector<stored_table> stored_;  // for each set, or one for all
  std::vector<device_part> parts_;    // for each local device
  table_baseline* baseline_ = nullptr;
};

/// Each call is collective, and throws in every process if `failure` is set in one.
class table_restores {
 public:
  MESHAX_INLINE table_restores(cluster& devices, const operation& op, first_failure& failure,
                               const std::vector<std::unique_ptr<item_restorer>>& items);

  bool empty() const { return tables_.empty(); }

  /// Changes no entry.
  MESHAX_INLINE void check();

  /// If it throws, the tables refuse use. `series` may be null.
  MESHAX_INLINE void fill(save_baseline* series);

 private:
  /// Returns false if the stream has stopped at an entry of another device's.
  MESHAX_INLINE bool stream(function_ref<streamed_table(table_restorer&, int)> pass);

  MESHAX_INLINE void agree_after(void (table_restorer::*stage)(int));

  cluster& devices_;
  const operation& op_;
  first_failure& failure_;
  std::vector<table_restorer*> tables_;
  entry_routes routes_ = entry_routes::in_place;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/restore_table.ipp>
#endif
