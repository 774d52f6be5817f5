#pragma once

#include <meshax/backend/mpi/devices.hpp>
#include <meshax/backend/mpi/transport.hpp>

namespace meshax::mpi {

device_set<cpu::platform> devices(MPI_Comm comm, const device_options& options) {
  auto ours = detail::private_comm::of(comm, "mpi::devices", detail::validated(options).deadline);
  auto all = std::make_shared<detail::cluster>(ours->size(), ours->rank(), 1, options);
  const auto backend = std::make_shared<detail::cpu_backend>(options.cpu_allocator.memory_for(ours->rank()));
  all->add(backend, std::make_unique<detail::mpi_transport>(*all, backend, std::move(ours)));
  return detail::access::make<device_set<cpu::platform>>(std::move(all));
}

void reconnect(const device_set<cpu::platform>& devices) {
  detail::cluster& all = *detail::access::state(devices);
  auto* link = dynamic_cast<detail::mpi_transport*>(&all.local(0).link());
  detail::require(link != nullptr, "mpi::reconnect: these devices do not come from mpi::devices");
  const detail::run_failure failure = all.threads().run([&](int /*i*/) { link->connect("mpi::reconnect"); });
  if (failure.cause) std::rethrow_exception(failure.cause);
}

}  // namespace meshax::mpi
