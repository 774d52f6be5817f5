#pragma once

// An item during one save or restore. All items go through a stage together, and none of these calls is
// collective, so processes agree once a stage however many items there are. `i` numbers the local devices, and a call
// that takes it runs on that device's thread.

#include <cstdint>
#include <vector>

#include <meshax/checkpoint/device_numbers.hpp>
#include <meshax/checkpoint/entry_exchange.hpp>
#include <meshax/checkpoint/restore_options.hpp>
#include <meshax/checkpoint/save_plan.hpp>
#include <meshax/checkpoint/stored_folder.hpp>

namespace meshax::detail {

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
  virtual void collect(save_list& list) = 0;
};

class item_restorer : public surveyed_item {
 public:
  virtual void open(const stored_folder& from, const restore_options& options) = 0;

  /// Into host memory.
  virtual void read(int i, device_context& device) = 0;

  /// Adds what `read` has sorted by owner, for each of the item's tables.
  virtual void list_entries(int /*i*/, std::vector<routed_entries*>& /*all*/) {}

  /// Once the entries are with their owners.
  virtual void verify(int /*i*/, device_context& /*device*/) {}

  /// The only stage that changes the caller's data.
  virtual void commit(int i, device_context& device) = 0;
};

}  // namespace meshax::detail
