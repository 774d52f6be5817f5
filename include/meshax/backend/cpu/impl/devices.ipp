#pragma once

#include <meshax/backend/cpu/cpu_backend.hpp>
#include <meshax/backend/cpu/devices.hpp>
#include <meshax/backend/in_process/thread_transport.hpp>

namespace meshax::cpu {

device_set<platform> devices(int count, const device_options& options) {
  detail::require(count >= 1 && count <= max_devices, "cpu::devices: ", count,
                  " devices were asked for; the count must be 1 to ", max_devices);
  auto all = std::make_shared<detail::cluster>(count, 0, count, options);
  const auto board = std::make_shared<detail::switchboard>(all->threads());
  for (int id = 0; id < count; ++id) {
    all->add(std::make_shared<detail::cpu_backend>(options.cpu_allocator.memory_for(id)),
             std::make_unique<detail::thread_transport>(board, id));
  }
  return detail::access::make<device_set<platform>>(std::move(all));
}

}  // namespace meshax::cpu
