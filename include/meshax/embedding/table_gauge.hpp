#pragma once

#include <cstring>

#include <meshax/embedding/table_arrays.hpp>
#include <meshax/lookup/table_room.hpp>

namespace meshax::detail {

/// A table's counters on the device, and what the host knows of its size. An insertion on a GPU raises the bound as if
/// every key were new, and the device's next wait brings it down again.
struct table_gauge final : late_read, table_room {
  explicit table_gauge(const std::shared_ptr<device_backend>& backend) : counters(backend, sizeof(table_counters)) {}

  const std::byte* source() const override { return counters.data(); }
  void deliver(const std::byte* value) override {
    id_index counted = 0;
    std::memcpy(&counted, value, sizeof(counted));
    size = counted;
    exact = true;
    awaited = false;
  }

  buffer counters;
  bool exact = true;
  bool awaited = false;  // whether it is among the device's late reads
};

}  // namespace meshax::detail
