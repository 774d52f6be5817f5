#pragma once

#include <array>

#include <meshax/backend/nccl/nccl_cluster.hpp>
#include <meshax/backend/nccl/transport.hpp>

namespace meshax::detail {

void add_nccl_devices(cluster& all, std::span<const int> ordinals, copy_launcher launch_copy,
                      function_ref<void(nccl_transport&)> connect) {
  (void)nccl();  // fails here, and not in a destructor
  require(!blocking_is_forced(), blocking_refusal);
  const auto fabric = std::make_shared<nccl_fabric>(all);
  int id = all.first_local();
  for (const int ordinal : ordinals) {
    const current_gpu scope(ordinal);
    auto backend = std::make_shared<gpu_backend>(ordinal, ordinals, launch_copy);
    all.add(backend, std::make_unique<nccl_transport>(fabric, backend, id++));
  }
  all.run([&](int /*i*/, device_context& device) { connect(static_cast<nccl_transport&>(device.link())); });
}

void link_with_nccl(cluster& all, std::span<const int> ordinals, ncclComm_t parent, copy_launcher launch_copy) {
  require(parent != nullptr || !ids_are_fixed(),
          "NCCL_COMM_ID is set, so the GPUs of this process would look for each other at that address; unset it, or "
          "pass gpu::devices a communicator");
  add_nccl_devices(all, ordinals, launch_copy,
                   [&](nccl_transport& link) { parent == nullptr ? link.connect() : link.connect(parent); });
}

std::shared_ptr<cluster> nccl_rank(const ncclUniqueId& id, int rank, int ranks, int ordinal,
                                   const device_options& options, copy_launcher launch_copy) {
  auto all = std::make_shared<cluster>(ranks, rank, 1, options);
  add_nccl_devices(*all, std::array{ordinal}, launch_copy, [&](nccl_transport& link) { link.connect(id); });
  return all;
}

}  // namespace meshax::detail
