// NCCL started from MPI, under mpirun with 3 processes. Each has a simulator of its own, so only a communicator of one
// rank can connect; processes.cpp connects several from an id.

#include <mpi.h>

#include <chrono>

#include <meshax/backend/mpi/gpu_devices.hpp>

#include "backend/gpu/sweep.hpp"

namespace test::from_mpi {

TEST_CASE("GPUs are made from an MPI communicator", "[.][mpi]") {
  sim::reset({.gpus = 2});
  CHECK(lookup_workload(mx::make_mesh<x>(mx::mpi::gpu_devices(MPI_COMM_SELF))).run());
  CHECK_ERROR(mx::mpi::gpu_devices(), "rank 2 sees 2 GPUs", "runs 3 ranks");
  check_clean();

  const auto ours = mx::detail::private_comm::of(MPI_COMM_WORLD, "a test", std::chrono::minutes(3));
  const mx::detail::mpi_meeting met = ours->meet("a test", {});
  CHECK(mx::detail::gpu_claim{{.visible = 8}, met.node_rank, met.node_size}.ordinal() == ours->rank());
  CHECK(mx::detail::gpu_claim{{.visible = 1}, met.node_rank, met.node_size}.ordinal() == 0);
  CHECK(ours->broadcast(ours->rank() + 5, "a test", std::chrono::minutes(3)) == 5);

  sim::reset({.gpus = ours->rank() == 1 ? 0 : 3});
  CHECK_ERROR(mx::mpi::gpu_devices(), "rank 1 sees 0 GPUs");
}

}  // namespace test::from_mpi
