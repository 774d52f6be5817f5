#pragma once

#include <cstring>

#include <meshax/embedding/table/table_arrays.hpp>
#include <meshax/lookup/table_room.hpp>

namespace meshax::detail {

/// A table's counters on the device, and what the host knows of its size. An insertion on a GPU raises the bound as if
/// every key were new, and the device's next wait brings it down again.
struct table_gauge final : late_read, table_room {
  explicit table_gauge(const std::shared_ptr<device_backend>& backend) : memory(backend, sizeof(table_counters)) {
    backend->fill(memory.data(), 0, memory.bytes());
  }

  table_counters* counters() const { return memory.as<table_counters>(); }

  const std::byte* source() const override { return memory.data(); }
  void deliver(const std::byte* value) override {
    table_counters counted{};
    std::memcpy(&counted, value, device_backend::preview_bytes);
    learn(counted.report());
    awaited = false;
  }

  /// What the counters report after all the work so far.
  void learn(id_index report) {
    size = report & most_ids;
    overflowed = report > most_ids;
    exact = true;
  }

  buffer memory;
  bool exact = true;
  bool overflowed = false;
  bool awaited = false;  // whether it is among the device's late reads
};

}  // namespace meshax::detail
