#pragma once

// An item during one save or restore. All items go through a stage together, and none of these calls is
// collective, so processes agree once a stage however many items there are. `i` numbers the local devices, and a call
// that takes it runs on that device's thread.

#include <cstdint>
#include <vector>

#include <meshax/checkpoint/chain.hpp>
#include <meshax/checkpoint/device_numbers.hpp>
#include <meshax/checkpoint/restore_options.hpp>
#include <meshax/checkpoint/save_plan.hpp>

namespace meshax::detail {

class delta_save;
class table_restorer;

class surveyed_item {
 public:
  virtual ~surveyed_item() = default;

  /// Processes whose items have the same signatures report the same kinds of numbers.
  virtual std::uint64_t signature() const = 0;

  virtual void report(int /*i*/, device_context& /*device*/, number_list& /*mine*/) {}

  /// Takes what each device has reported. It throws in every process or in none.
  virtual void hear(device_numbers& /*all*/) {}
};

class item_saver : public surveyed_item {
 public:
  /// Before the survey, if the save may be a delta.
  virtual void follow(delta_save& /*series*/) {}

  virtual void collect(save_list& list) = 0;
};

struct restore_source {
  checkpoint_chain chain;
  restore_options options;
  bool applies;  // whether a delta changes the tables as they are, without its chain

  const stored_folder& last() { return chain.at(0); }
};

class item_restorer : public surveyed_item {
 public:
  virtual void open(restore_source& source) = 0;

  /// An array goes into host memory.
  virtual void read(int i, device_context& device) = 0;

  /// Tables are too large for that, and go through table_restores.
  virtual void list_tables(std::vector<table_restorer*>& /*all*/) {}

  /// Overwrites an array.
  virtual void commit(int /*i*/, device_context& /*device*/) {}
};

}  // namespace meshax::detail
