// What calls between simulated processes cost, in messages, connections and NCCL groups.

#include <barrier>
#include <bit>
#include <chrono>
#include <functional>

#include "backend/gpu/ranks.hpp"

namespace test::nccl_scale {

using namespace std::chrono_literals;

struct bill {
  std::int64_t sends = 0;  // of all ranks
  std::int64_t reductions = 0;
  sim::costs busiest;
};

using job = std::function<void(const line_mesh&)>;

inline bill bill_so_far() { return {sim::calls("ncclSend"), sim::calls("ncclAllReduce"), sim::counts()}; }

/// What the second run of each job costs. Every rank has a GPU to itself if there are at most eight.
inline std::vector<bill> bills_of(int ranks, const std::vector<job>& jobs) {
  std::vector<bill> bills;
  std::barrier all(ranks);
  const auto messages = with_meshes(ranks, {}, [&](int rank, const line_mesh& mesh) {
    const auto when_idle = [&](const auto& measure) {
      mesh.synchronize();
      all.arrive_and_wait();
      if (rank == 0) measure();
      all.arrive_and_wait();
    };
    for (const job& each : jobs) {
      each(mesh);
      when_idle([&] {
        sim::reset_counts();
        bills.push_back(bill_so_far());
      });
      each(mesh);
      when_idle([&] {
        const bill now = bill_so_far();
        bills.back() = {now.sends - bills.back().sends, now.reductions - bills.back().reductions, now.busiest};
      });
    }
  });
  REQUIRE(messages == std::vector(ranks, nothing_thrown));
  check_clean();
  return bills;
}

inline job summing(mx::index_t count) {
  return [count](const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& device) {
      const auto sum = mx::psum<x>(device, mx::to_device(device, std::vector(count, 1)));
      mx::detail::require(mx::to_host(device, sum).to_vector() == std::vector(count, mesh.size()), "a wrong sum");
    })();
  };
}

inline void gather(const line_mesh& mesh) {
  mx::shard_map(mesh, [&](auto& device) {
    const auto all = mx::all_gather<x>(device, mx::to_device(device, std::vector{device.id()}), mx::tiled);
    mx::detail::require(mx::to_host(device, all).to_vector() == iota<int>(mesh.size()), "a wrong gather");
  })();
}

inline void agree(const line_mesh& mesh) { mx::detail::access::state(mesh).devices->compare_replicas(); }

TEST_CASE("a data-parallel job sends to log2(N) peers, and each small call is 2 log2(N) messages and one wait") {
  const int ranks = GENERATE(8, 13);
  CAPTURE(ranks);
  sim::reset({.processes_a_node = 8, .patience = 10s});
  const auto bills = bills_of(ranks, {summing(1), gather, agree, summing(20'000)});
  const int rounds = std::countr_zero(std::bit_ceil(static_cast<unsigned>(ranks)));
  CHECK(sim::most_nccl_peers() == rounds);
  for (const bill& small : std::span(bills).first(3)) {
    CHECK(small.sends == ranks * 2 * rounds);
    if (ranks > 8) continue;
    CHECK(small.busiest.nccl_groups == rounds);
    CHECK(small.busiest.host_waits == 1);
  }
  CHECK(bills[3].sends == ranks * rounds);
  CHECK(bills[3].reductions == ranks);
}

inline void route(const line_mesh& mesh) {
  lookup_workload work(mesh, 1);
  (void)work.route(work.next_ids());
}

TEST_CASE("the counts are one NCCL group within a node, and log2(N) across nodes") {
  const int processes_a_node = GENERATE(8, 4);
  sim::reset({.processes_a_node = processes_a_node, .patience = 10s});
  CHECK(bills_of(8, {route})[0].busiest.nccl_groups == (processes_a_node == 8 ? 1 : 3));
}

inline void look_up(const line_mesh& mesh) {
  lookup_workload work(mesh);
  (void)work.look_up(work.next_ids());
}

TEST_CASE("stamps add no group, launch or host wait to a lookup") {
  sim::reset({.patience = 10s});
  const sim::costs processes = bills_of(4, {look_up})[0].busiest;
  sim::reset();
  const line_mesh mesh = linked_by(link_kind::nccl, 4);
  look_up(mesh);
  sim::reset_counts();
  look_up(mesh);
  const sim::costs threads = sim::counts();
  CHECK(processes.nccl_groups == threads.nccl_groups);
  CHECK(processes.launches == threads.launches);
  CHECK(processes.host_waits == threads.host_waits);
}

}  // namespace test::nccl_scale
