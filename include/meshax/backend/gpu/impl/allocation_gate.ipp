#pragma once

#include <meshax/backend/gpu/allocation_gate.hpp>

namespace meshax::detail {

gate_pass::gate_pass() {
  gate& all = of_process();
  std::unique_lock lock(all.mutex);
  all.emptied.wait(lock, [&] { return all.admits(side::allocating); });
  all.open_to = side::allocating;
  ++all.inside;
}

gate_pass::gate_pass(const deadline& limit) {
  gate& all = of_process();
  std::unique_lock lock(all.mutex);
  if (!all.emptied.wait_until(lock, limit.end(), [&] { return all.admits(side::launching); }))
    limit.expire("waiting for a memory resource to return on another thread");
  all.open_to = side::launching;
  ++all.inside;
}

gate_pass::~gate_pass() {
  gate& all = of_process();
  const std::lock_guard lock(all.mutex);
  if (--all.inside == 0) all.emptied.notify_all();
}

}  // namespace meshax::detail
