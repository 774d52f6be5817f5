#pragma once

#include <meshax/backend/gpu/allocation_gate.hpp>

namespace meshax::detail {

gate_pass::gate_pass(side mine) {
  gate& all = of_process();
  std::unique_lock lock(all.mutex);
  all.emptied.wait(lock, [&] { return all.inside == 0 || all.open_to == mine; });
  all.open_to = mine;
  ++all.inside;
}

gate_pass::~gate_pass() {
  gate& all = of_process();
  const std::lock_guard lock(all.mutex);
  if (--all.inside == 0) all.emptied.notify_all();
}

gate_pass::gate& gate_pass::of_process() {
  static auto* const all = new gate;  // NOLINT(bugprone-unhandled-exception-at-new)
  return *all;
}

}  // namespace meshax::detail
