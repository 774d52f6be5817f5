#pragma once

// One process of a job that has its own NCCL communicator and no MPI.

#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include <meshax/backend/nccl/communicators.hpp>

#include "backend/gpu/workload.hpp"

namespace test {

/// Rank 0 leaves the id in `file`, which does not exist yet, and the others wait for it.
inline ncclUniqueId share_id(int rank, const std::filesystem::path& file) {
  ncclUniqueId id{};
  if (rank == 0) {
    mx::detail::check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId");
    const std::string partial = file.string() + ".partial";
    std::ofstream(partial, std::ios::binary).write(id.internal, sizeof(id.internal));
    std::filesystem::rename(partial, file);
    return id;
  }
  for (int tries = 0; !std::ifstream(file, std::ios::binary).read(id.internal, sizeof(id.internal)); ++tries) {
    mx::detail::require(tries < 3000, "rank 0 has not written ", file.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return id;
}

/// The communicator that the caller brings.
class own_communicator {
 public:
  own_communicator(const ncclUniqueId& id, int rank, int ranks, bool blocking) {
    mx::detail::check_cuda(cudaSetDevice(rank % mx::gpu::count()), "cudaSetDevice");
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking ? 1 : 0;
    mx::detail::check_nccl(ncclCommInitRankConfig(&comm_, ranks, id, rank, &config), "ncclCommInitRankConfig");
    settle();
  }
  own_communicator(const own_communicator&) = delete;
  own_communicator& operator=(const own_communicator&) = delete;
  ~own_communicator() { (void)ncclCommAbort(comm_); }

  ncclComm_t get() const { return comm_; }

  void settle() const {
    while (mx::detail::communicators::status_of(comm_, "the caller's communicator") != ncclSuccess) {
      std::this_thread::yield();
    }
  }

 private:
  ncclComm_t comm_ = nullptr;
};

/// NCCL's own collectives. The sum over pairs makes a further communicator where there are three ranks or more.
inline void run_collectives(mx::device<line_mesh>& device) {
  const int n = mx::axis_size<x>(device);
  const int me = device.id();
  const auto expect = [&](const char* call, const auto& result, const std::vector<int>& values) {
    mx::detail::require(mx::to_host(device, result).to_vector() == values, call, " gave wrong values");
  };
  const auto own = mx::to_device(device, std::vector(n, me + 1));
  const int sum = n * (n + 1) / 2;
  expect("psum", mx::psum<x>(device, own), std::vector(n, sum));
  expect("psum_scatter", mx::psum_scatter<x>(device, own, mx::tiled), {sum});
  expect("all_gather", mx::all_gather<x>(device, own.rows(0, 1), mx::tiled), iota<int>(n, 1));
  expect("pbroadcast", mx::pbroadcast<x>(device, own, n - 1), std::vector(n, n));

  mx::index_groups pairs;
  for (int first = 0; first < n; first += 2) pairs.groups.push_back(iota<int>(std::min(2, n - first), first));
  const int partner = me ^ 1;
  expect("psum over pairs", mx::psum<x>(device, own, pairs), std::vector(n, me + 1 + (partner < n ? partner + 1 : 0)));
}

/// A graph of collectives, launched on changed inputs.
inline void run_graph(const line_mesh& mesh) {
  const int n = mesh.size();
  auto in = mx::empty<int, mx::spec<x>>(mesh, {n});
  auto out = mx::empty<int, mx::spec<x>>(mesh, {n});
  const auto step = mx::shard_map([](auto& device, auto block, auto result) {
    mx::psum<x>(device, mx::ppermute<x>(device, block, mx::shift{1}), mx::into(result));
  });
  const mx::graph graph(mesh, [&] { step(in, mx::into(out)); });
  for (const int first : {1, 10}) {
    mx::shard(iota<int>(n, first), mx::into(in));
    graph.launch();
    mx::detail::require(values_of(out) == std::vector(n, n * first + n * (n - 1) / 2), "a graph gave wrong values");
  }
}

/// Runs lookups, a ragged exchange and collectives over a blocking and a non-blocking communicator, the second in
/// checked mode. Throws if a result is wrong.
inline void run_rank(int rank, int ranks, const std::filesystem::path& folder) {
  for (const bool blocking : {true, false}) {
    const own_communicator comm(share_id(rank, folder / (blocking ? "first" : "second")), rank, ranks, blocking);
    const auto mesh =
        mx::make_mesh<x>(mx::gpu::devices(comm.get(), {.deadline = std::chrono::minutes(1), .checked = !blocking}));
    mx::detail::require(mesh.size() == ranks && mesh.first_local() == rank && mesh.local_size() == 1,
                        "the mesh does not match the communicator");
    lookup_workload work(mesh);
    for (int batch = 0; batch < 2; ++batch) mx::detail::require(work.run(), "a lookup gave wrong rows");
    mx::detail::require(exchange_workload::run(mesh), "a ragged exchange gave wrong rows");
    mx::shard_map(mesh, [](auto& device) { run_collectives(device); })();
    if (blocking) run_graph(mesh);
  }
}

}  // namespace test
