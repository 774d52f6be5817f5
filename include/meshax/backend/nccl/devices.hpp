#pragma once

#include <nccl.h>

#include <array>
#include <memory>
#include <span>

#include <meshax/backend/gpu/graph/recording.hpp>
#include <meshax/backend/gpu/platform.hpp>
#include <meshax/backend/nccl/library.hpp>
#include <meshax/backend/nccl/nccl_cluster.hpp>
#include <meshax/runtime/mesh.hpp>

namespace meshax::gpu {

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
  detail::link_with_nccl(*all, std::array{ordinal}, comm, detail::launch_strided_copy);
  return detail::access::make<device_set<platform>>(std::move(all));
}

}  // namespace meshax::gpu
