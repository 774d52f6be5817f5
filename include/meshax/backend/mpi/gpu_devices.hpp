#pragma once

#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <memory>
#include <string_view>

#include <meshax/backend/gpu/devices.hpp>
#include <meshax/backend/mpi/lookout.hpp>
#include <meshax/backend/mpi/private_comm.hpp>
#include <meshax/backend/nccl/communicators.hpp>
#include <meshax/backend/nccl/devices.hpp>
#include <meshax/backend/nccl/process_link.hpp>

namespace meshax {
namespace detail {

struct gpu_claim {
  gpu_census gpus;
  int node_rank = 0;
  int node_size = 0;
  int forces_blocking = 0;
  int nccl_code = 0;
  int thread_level = 0;

  /// A launcher may have given each process a GPU of its own already, and hidden the rest.
  int ordinal() const { return gpus.visible == 1 ? 0 : node_rank; }
};

}  // namespace detail

namespace mpi {

/// One GPU for each process of `comm`, numbered by rank and linked by NCCL. A process takes the GPU of its rank within
/// its machine, or the only one that it sees. Collective; blocks. It initialises MPI unless the caller has, and later
/// uses MPI only to hear of processes that have left.
inline device_set<gpu::platform> gpu_devices(MPI_Comm comm = MPI_COMM_WORLD, const device_options& options = {}) {
  constexpr std::string_view call = "mpi::gpu_devices";
  const auto deadline = detail::validated(options).deadline;
  const int nccl_code = detail::nccl_version();  // every process reports a missing library, instead of waiting
  const auto ours = detail::private_comm::of(comm, call, deadline);
  const detail::mpi_meeting met = ours->meet(call, options);

  // Every process judges every claim, so that none goes on to wait for one that has failed.
  const auto claims =
      ours->gather(detail::gpu_claim{detail::gpu_census::take(), met.node_rank, met.node_size,
                                     detail::blocking_is_forced(), nccl_code, detail::mpi_thread_level()},
                   call, deadline);
  for (int rank = 0; rank < ours->size(); ++rank) {
    const detail::gpu_claim& claim = claims[rank];
    if (claim.gpus.broken()) detail::fail(call, ": on rank ", rank, ", ", claim.gpus.complaint());
    detail::require(claim.forces_blocking == 0, call, ": on rank ", rank, ", ", detail::blocking_refusal);
    detail::require(claim.nccl_code >= detail::oldest_nccl, call, ": on rank ", rank, ", ",
                    detail::version_refusal(claim.nccl_code));
    detail::require(claim.ordinal() < claim.gpus.visible, call, ": rank ", rank, " sees ", claim.gpus.visible,
                    " GPUs, and its machine runs ", claim.node_size, " ranks; start one rank for each GPU");
  }

  try {
    ncclUniqueId id{};
    if (ours->rank() == 0) detail::check_nccl(detail::nccl().ncclGetUniqueId(&id), "ncclGetUniqueId");
    id = ours->broadcast(id, call, deadline);
    auto all = detail::nccl_rank(id, ours->rank(), ours->size(), claims[ours->rank()].ordinal(), options,
                                 detail::launch_strided_copy);
    // At that level a lookout could not know whether another of the caller's threads is in MPI.
    const bool can_look = std::none_of(claims.begin(), claims.end(), [](const detail::gpu_claim& claim) {
      return claim.thread_level == MPI_THREAD_SERIALIZED;
    });
    if (auto* link = dynamic_cast<detail::nccl_process_link*>(&all->local(0).link()); link != nullptr && can_look)
      link->look_out_with(std::make_unique<detail::mpi_lookout>(ours, met.set));
    all->on_failure([key = ours->doubt_key()] { detail::mpi_doubts::of_process().add(key); });
    return detail::access::make<device_set<gpu::platform>>(std::move(all));
  } catch (...) {
    detail::mpi_doubts::of_process().add(ours->doubt_key());
    throw;
  }
}

}  // namespace mpi
}  // namespace meshax
