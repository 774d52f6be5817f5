#pragma once

#include <thread>

#include <meshax/embedding/collection/cpu/peer_tables.hpp>

namespace meshax::detail {

class open_window {
 public:
  open_window(table_window& window, std::uint64_t call, const void* tables) : window_(window) {
    window.tables = tables;
    window.call = call;
  }
  open_window(const open_window&) = delete;
  open_window& operator=(const open_window&) = delete;
  ~open_window() {
    window_.call = 0;
    while (window_.readers != 0) std::this_thread::yield();  // A reader waits for nothing.
  }

 private:
  table_window& window_;
};

class window_visit {
 public:
  explicit window_visit(std::span<table_window* const> windows) : windows_(windows) {
    for (table_window* each : windows_) ++each->readers;
  }
  window_visit(const window_visit&) = delete;
  window_visit& operator=(const window_visit&) = delete;
  ~window_visit() {
    for (table_window* each : windows_) --each->readers;
  }

 private:
  std::span<table_window* const> windows_;
};

void read_peer_tables(const collection_plan& plan, const operation& op, const void* tables,
                      function_ref<void(std::span<const void* const>)> read) {
  const device_group& ring = plan.ring;
  std::vector<const void*> shown(ring.size(), tables);
  if (ring.size() == 1 || plan.on_host.sharded == 0) return read(shown);

  const std::uint64_t call = op.arguments | 1;
  std::vector<table_window*> windows(ring.size());
  table_window* const mine = &plan.device->attached<table_window>();
  const auto meet = [&] {
    plan.device->exchange_on_host(op, ring, std::as_bytes(std::span(&mine, 1)),
                                  std::as_writable_bytes(std::span(windows)));
  };
  const open_window open(*mine, call, tables);
  meet();
  {
    const window_visit visit(windows);
    for (int i = 0; i < ring.size(); ++i) {
      require(windows[i]->call == call, op.name, ": device ", ring.members[i], " has left the call");
      shown[i] = windows[i]->tables;
    }
    read(shown);
  }
  meet();
}

}  // namespace meshax::detail
