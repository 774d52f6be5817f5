// What calls between simulated processes cost, in messages, connections and NCCL groups.

#include <barrier>
#include <bit>
#include <chrono>
#include <functional>

#include "backend/gpu/ranks.hpp"
#include "gpu_costs/step_costs.hpp"

namespace test::nccl_scale {

using namespace std::chrono_literals;

struct bill {
  std::int64_t sends = 0;  // of all ranks
  std::int64_t reductions = 0;
  sim::costs busiest;
};

using job = std::function<void(const line_mesh&)>;

inline bill bill_so_far() { return {sim::calls("ncclSend"), sim::calls("ncclAllReduce"), sim::counts()}; }

/// Every rank has a GPU to itself if there are at most eight.
class meter {
 public:
  explicit meter(int ranks) : all_(ranks) {}

  /// Adds what the second run of `work` costs. Every rank calls it.
  void count(const line_mesh& mesh, const std::function<void()>& work) {
    work();
    mesh.synchronize();
    between_runs(mesh, [&] {
      sim::reset_counts();
      bills.push_back(bill_so_far());
    });
    work();
    between_runs(mesh, [&] {
      const bill now = bill_so_far();
      bills.back() = {now.sends - bills.back().sends, now.reductions - bills.back().reductions, now.busiest};
    });
  }

  std::vector<bill> bills;

 private:
  void between_runs(const line_mesh& mesh, const std::function<void()>& measure) {
    all_.arrive_and_wait();
    if (mesh.first_local() == 0) measure();
    all_.arrive_and_wait();
  }

  std::barrier<> all_;
};

inline std::vector<bill> bills_of(int ranks, const std::vector<job>& jobs) {
  meter costs(ranks);
  const auto messages = with_meshes(ranks, {}, [&](int /*rank*/, const line_mesh& mesh) {
    for (const job& each : jobs) costs.count(mesh, [&] { each(mesh); });
  });
  REQUIRE(messages == std::vector(ranks, nothing_thrown));
  check_clean();
  return costs.bills;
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
    CHECK(small.sends == std::int64_t{ranks} * 2 * rounds);
    if (ranks > 8) continue;
    CHECK(small.busiest.nccl_groups == rounds);
    CHECK(small.busiest.host_waits == 1);
  }
  CHECK(bills[3].sends == std::int64_t{ranks} * rounds);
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

TEST_CASE("a training step costs between processes what it does within one") {
  namespace step = bench::step;
  const step::workload work{.gpus = GENERATE(2, 8), .ids = 256};
  const step::step_costs threads = step::count_step(work);
  const auto batches = step::detail::draw_batches(work);
  const mx::ring_options options = step::detail::scaled_options(work, batches);

  sim::reset({.patience = 10s});
  meter costs(work.gpus);
  const auto messages = with_meshes(work.gpus, {}, [&](int rank, const line_mesh& mesh) {
    auto tables = mx::per_device(mesh, [&](auto& device) {
      return mx::make_embedding_table<step::key, float>(device, step::width, mx::sgd{0.125},
                                                        {.capacity = 4 * work.ids});
    });
    auto rings = mx::per_device(
        mesh, [&](auto& device) { return mx::make_ring<step::key, float, x>(device, step::width, options); });
    const auto ids = mx::per_device(mesh, [&](auto& device) { return mx::to_device(device, batches[rank]); });
    const auto rows =
        mx::per_device(mesh, [&](auto& device) { return mx::empty<float>(device, work.ids, step::width); });
    costs.count(mesh, mx::shard_map(mesh, [&](auto& device) {
                  const auto routing = mx::route_ids(rings[device], ids[device]);
                  mx::ring_lookup(rings[device], routing, tables[device].inserter(), mx::into(rows[device]));
                  mx::ring_push(rings[device], routing, rows[device], tables[device].updater());
                }));
  });
  REQUIRE(messages == std::vector(work.gpus, nothing_thrown));
  const sim::costs& processes = costs.bills.at(0).busiest;
  CHECK(processes.nccl_groups == threads.nccl_groups);
  CHECK(processes.launches == threads.launches);
  CHECK(processes.host_waits == threads.host_waits);
  check_clean();
}

}  // namespace test::nccl_scale
