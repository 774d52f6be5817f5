#pragma once

#include <nccl.h>

#include <array>
#include <memory>
#include <span>

#include <meshax/backend/gpu/graph/recording.hpp>
#include <meshax/backend/gpu/platform.hpp>
#include <meshax/backend/nccl/transport.hpp>
#include <meshax/runtime/mesh.hpp>

namespace meshax {
namespace detail {

/// Gives the cluster a device for each ordinal, and calls `connect` on each device's thread.
inline void add_nccl_devices(cluster& all, std::span<const int> ordinals, function_ref<void(nccl_transport&)> connect) {
  (void)nccl();  // fails here, and not in a destructor
  require(!blocking_is_forced(), blocking_refusal);
  const auto fabric = std::make_shared<nccl_fabric>(all);
  int id = all.first_local();
  for (const int ordinal : ordinals) {
    const current_gpu scope(ordinal);
    auto backend = std::make_shared<gpu_backend>(ordinal, ordinals);
    all.add(backend, std::make_unique<nccl_transport>(fabric, backend, id++));
  }
  all.run([&](int /*i*/, device_context& device) { connect(static_cast<nccl_transport&>(device.link())); });
}

/// `parent` is the caller's communicator, or null within one process.
inline void link_with_nccl(cluster& all, std::span<const int> ordinals, ncclComm_t parent) {
  require(parent != nullptr || !ids_are_fixed(),
          "NCCL_COMM_ID is set, so the GPUs of this process would look for each other at that address; unset it, or "
          "pass gpu::devices a communicator");
  add_nccl_devices(all, ordinals,
                   [&](nccl_transport& link) { parent == nullptr ? link.connect() : link.connect(parent); });
}

/// This process's GPU as one of `ranks` that share `id`. Collective; blocks.
inline device_set<gpu::platform> nccl_rank(const ncclUniqueId& id, int rank, int ranks, int ordinal,
                                           const device_options& options) {
  auto all = std::make_shared<cluster>(ranks, rank, 1, options);
  add_nccl_devices(*all, std::array{ordinal}, [&](nccl_transport& link) { link.connect(id); });
  return access::make<device_set<gpu::platform>>(std::move(all));
}

}  // namespace detail

namespace gpu {

/// One device for each rank of the caller's communicator, one rank a process. Collective; blocks. meshax splits a
/// communicator of its own from `comm`, and does not use `comm` after this call. `comm` must be idle, and made
/// without `splitShare`, or a failure here would abort it too.
inline device_set<platform> devices(ncclComm_t comm, const device_options& options = {}) {
  detail::require(comm != nullptr, "gpu::devices: the NCCL communicator is null");
  detail::require_linked_nccl(detail::nccl());
  int ranks = 0;
  int rank = 0;
  int ordinal = 0;
  detail::check_nccl(ncclCommCount(comm, &ranks), "ncclCommCount");
  detail::check_nccl(ncclCommUserRank(comm, &rank), "ncclCommUserRank");
  detail::check_nccl(ncclCommCuDevice(comm, &ordinal), "ncclCommCuDevice");
  auto all = std::make_shared<detail::cluster>(ranks, rank, 1, options);
  detail::link_with_nccl(*all, std::array{ordinal}, comm);
  return detail::access::make<device_set<platform>>(std::move(all));
}

}  // namespace gpu
}  // namespace meshax
