// The budgets of a training step. bench_gpu_costs prints the same counts.

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "backend/gpu/links.hpp"
#include "backend/gpu/ranks.hpp"
#include "embedding/tables.hpp"
#include "gpu_costs/step_costs.hpp"

namespace test::step_budgets {

using bench::step::count_step;

TEST_CASE("a step on the GPUs of a node takes at most 50 launches, 12 NCCL groups and 1 host wait") {
  const int gpus = GENERATE(2, 8);
  // With this many keys, the sorts take as many passes as in a full step.
  const sim::costs step = count_step({.gpus = gpus, .ids = 4096});
  CAPTURE(gpus);
  CHECK(step.launches <= 50);
  CHECK(step.nccl_groups == 11);  // the counts, and each way the keys and four ticks
  CHECK(step.host_waits == 1);
}

TEST_CASE("a pooled step keeps to the same budgets") {
  const sim::costs step = count_step({.gpus = 2, .ids = 4096, .ids_a_bag = 4});
  CHECK(step.launches <= 50);
  CHECK(step.nccl_groups <= 12);
  CHECK(step.host_waits == 1);
}

TEST_CASE("a batch of 1,000 ids takes one tick") {
  CHECK(count_step({.gpus = 8, .ids = 1000, .stands_for = 1000}).nccl_groups == 5);
}

TEST_CASE("on 64 GPUs the counts grow only with the steps") {
  constexpr int steps = 8;
  const sim::costs step = count_step({.gpus = 64, .ids = 128});
  CHECK(step.launches <= 35 + 3 * steps);
  CHECK(step.nccl_groups <= 9 + 2 * steps);  // The counts may take six rounds.
  CHECK(step.host_waits == 1);
}

TEST_CASE("on one GPU a step moves at most 1.3 times the least bytes, and bags cost no wait") {
  const std::int64_t ids_a_bag = GENERATE(0, 4, 32);
  const auto step = count_step({.ids = 8192, .ids_a_bag = ids_a_bag});
  CAPTURE(ids_a_bag);
  CHECK(step.bytes_vs_least() <= 1.3);
  CHECK(step.host_waits == 1);
}

TEST_CASE("a key that is a tenth of the batch takes no more than one atomic for every 256 ids, and none on floats") {
  constexpr int ids = 4096;
  const int gpus = GENERATE(1, 2);
  const sim::costs step = count_step({.gpus = gpus, .ids = ids, .hot_key = true});
  CHECK(step.same_address_atomics <= ids / 256);
  CHECK(step.float_atomics == 0);
}

/// Ids that repeat within a batch and across devices, and move on from step to step.
key_list skewed_ids(int device, int step, int count) {
  key_list ids(count);
  for (int i = 0; i < count; ++i) {
    const std::uint64_t random = mx::detail::fingerprint(device, step, i);
    ids[i] = i % 10 == 0 ? 0 : static_cast<std::int64_t>(random % (1 + (random >> 32) % count)) + step * count / 2;
  }
  return ids;
}

TEST_CASE("new keys take no more atomics than known ones, and nor do repeats that travel") {
  constexpr int ids = 4096;
  const bool deduplicate = GENERATE(true, false);
  sim::reset();
  on_each(linked_by(link_kind::nccl, 1), [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, {.deduplicate = deduplicate});
    auto table = make_table(device, 1, {.capacity = ids});
    const auto routing = mx::route_ids(ring, mx::to_device(device, skewed_ids(0, 0, ids)));
    mx::ring_push(ring, routing, mx::ring_lookup(ring, routing, table.inserter()), table.updater());
  });
  CHECK(sim::counts().same_address_atomics <= ids / 256);
}

/// Twelve pooled steps on the same keys. The table has room for five batches.
void take_steps(const line_mesh& mesh, mx::table_options options, const std::function<void()>& after_each) {
  options.capacity = 150;
  auto tables = mx::per_device(mesh, [&](auto& device) { return make_table(device, 1, options); });
  auto rings = mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, x>(device, 1); });
  const auto ids = mx::per_device(mesh, [](auto& device) { return mx::to_device(device, iota<std::int64_t>(30)); });
  const auto offsets = mx::per_device(mesh, [](auto& device) { return mx::to_device(device, std::vector{0, 7, 30}); });
  for (int step = 0; step < 12; ++step) {
    on_each(mesh, [&](line_device& device) {
      const auto routing = mx::route_ids(rings[device], ids[device]);
      const auto bags = mx::make_bags(device, offsets[device]);
      const auto rows = mx::ring_lookup(rings[device], routing, bags, tables[device].inserter());
      mx::ring_push(rings[device], routing, bags, rows, tables[device].updater());
    });
    after_each();
  }
}

const std::vector<mx::table_options> kinds_of_table{
    {}, capped(150, mx::full_policy::report), capped(150, mx::full_policy::evict)};

TEST_CASE("a table that has room costs no wait however many steps it takes, with a cap or without") {
  for (const mx::table_options& options : kinds_of_table) {
    sim::reset();
    std::vector<std::int64_t> waits;
    std::vector<std::int64_t> groups;
    take_steps(linked_by(link_kind::nccl, 3), options, [&] {
      waits.push_back(sim::counts().host_waits);
      groups.push_back(sim::counts().nccl_groups);
      sim::reset_counts();
    });
    CHECK(std::vector(waits.begin() + 1, waits.end()) == std::vector<std::int64_t>(11, 1));
    CHECK(std::vector(groups.begin() + 1, groups.end()) == std::vector<std::int64_t>(11, 5));
    check_clean();
  }
}

TEST_CASE("between processes, a cap costs nothing while there is room, and a full table stops them all") {
  std::vector<std::int64_t> waits;
  std::vector<std::int64_t> groups;
  for (const mx::table_options& options : kinds_of_table) {
    sim::reset();
    CHECK(with_meshes(2, {}, [&](int /*rank*/, const line_mesh& mesh) { take_steps(mesh, options, [] {}); }) ==
          std::vector(2, nothing_thrown));
    waits.push_back(sim::counts().host_waits);
    groups.push_back(sim::counts().nccl_groups);
  }
  CHECK(waits == std::vector(3, waits[0]));
  CHECK(groups == std::vector(3, groups[0]));

  // The second routing is made while there is room for it, but not for the first as well.
  sim::reset();
  const auto messages = with_meshes(2, {}, [](int rank, const line_mesh& mesh) {
    on_each(mesh, [rank](line_device& device) {
      auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
      auto table = make_table(device, 1, rank == 1 ? capped(35, mx::full_policy::report) : mx::table_options{});
      const auto route = [&](std::int64_t first) {
        return mx::route_ids(ring, mx::to_device(device, iota<std::int64_t>(20, first + std::int64_t{20} * rank)));
      };
      const auto early = route(0);
      const auto late = route(100);
      const auto gradients = mx::zeros<float>(device, 20, 1);
      mx::ring_push(ring, late, gradients, table.updater());
      const std::string complaint =
          message_of<mx::table_full>([&] { mx::ring_push(ring, early, gradients, table.updater()); });
      mx::detail::require(complaint.find("No device of the ring took the step") != std::string::npos, complaint);
      mx::detail::require(table.steps() == 1 && table.size() == 20, "the table has changed");
    });
  });
  CHECK(messages == std::vector(2, nothing_thrown));
}

/// Every device's keys and rows, after steps that evict. No sum is exact.
std::pair<key_list, floats> trained_under(std::uint64_t seed, bool deduplicate) {
  constexpr int count = 1200;
  sim::reset({.seed = seed});
  const line_mesh mesh = linked_by(link_kind::nccl, 3);
  std::vector<key_list> keys(3);
  std::vector<floats> rows(3);
  std::vector<std::uint64_t> evicted(3);
  on_each(mesh, [&](line_device& device) {
    const int d = device.id();
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, {.chunk_rows = 100, .deduplicate = deduplicate});
    auto table = make_table(device, 1, capped(500, mx::full_policy::evict), mx::sgd{0.3});
    floats gradients(count);
    for (int i = 0; i < count; ++i)
      gradients[i] = std::exp(static_cast<float>((i * 7 + d) % 23) - 11) * (i % 2 == 0 ? 1.F : -1.F);
    const auto back = upload_rows<float>(device, gradients, count, 1);
    for (int step = 0; step < 3; ++step) {
      const auto routing = mx::route_ids(ring, mx::to_device(device, skewed_ids(d, step, count)));
      mx::ring_lookup(ring, routing, table.inserter());
      mx::ring_push(ring, routing, back, table.updater());
    }
    key_list repeated(count);
    for (int i = 0; i < count; ++i) repeated[i] = i % 5 * 3 + d;
    update(device, table, repeated, gradients);
    keys[d] = present(device, table, iota<std::int64_t>(3 * mx::index_t{count}));
    rows[d] = find(device, table, keys[d]);
    evicted[d] = table.evicted();
  });
  CHECK(std::ranges::min(evicted) > 0);
  for (int d = 1; d < 3; ++d) {
    keys[0].insert(keys[0].end(), keys[d].begin(), keys[d].end());
    rows[0].insert(rows[0].end(), rows[d].begin(), rows[d].end());
  }
  return {keys[0], rows[0]};
}

TEST_CASE("the bits of the rows, and the keys that are evicted, are equal under every seed") {
  const bool deduplicate = GENERATE(true, false);
  const auto first = trained_under(0, deduplicate);
  for (std::uint64_t seed = 1; seed < 4; ++seed) CHECK((trained_under(seed, deduplicate) == first));
  check_clean();
}

}  // namespace test::step_budgets
