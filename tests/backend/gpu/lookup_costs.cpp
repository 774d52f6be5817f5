// What a lookup asks of a GPU: its read-backs, its allocations, and the overlap of transfers with the functor.

#include <array>
#include <atomic>
#include <optional>
#include <type_traits>

#include <meshax/backend/cpu/cpu_backend.hpp>

#include "backend/gpu/links.hpp"
#include "embedding/tables.hpp"
#include "support/salted.hpp"

namespace test::lookup_costs {

constexpr int device_count = 3;

SUITE_CASE("a lookup reads back once a device, and not at all with a routing made ahead") {
  const line_mesh mesh = linked_by(GENERATE(link_kind::nccl, link_kind::copies), device_count);
  lookup_workload work(mesh);
  const auto ids = work.next_ids();
  std::int64_t before = sim::device_to_host_copies();
  const auto rows = work.look_up(ids);
  CHECK(sim::device_to_host_copies() - before == device_count);

  const auto routings = work.route(ids);
  before = sim::device_to_host_copies();
  const auto again = work.look_up(routings);
  CHECK(sim::device_to_host_copies() == before);
  CHECK(work.is_right(rows));
  CHECK(work.is_right(again));
}

SUITE_CASE("a partitioner of your own costs a second read-back only until the devices have agreed on enough keys") {
  const line_mesh mesh = linked_by(link_kind::nccl, 2);
  auto rings =
      mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, x>(device, 1, salted{1}); });
  for (const int each : {2, 1}) {
    const std::int64_t before = sim::device_to_host_copies();
    on_each(mesh, [&](line_device& device) {
      mx::route_ids(rings[device], mx::to_device(device, iota<std::int64_t>(9000)));
    });
    CHECK(sim::device_to_host_copies() - before == std::int64_t{2} * each);
  }
}

SUITE_CASE("in steady state a lookup creates and frees nothing, and makes no blocking call") {
  const line_mesh mesh = linked_by(GENERATE(link_kind::nccl, link_kind::copies), device_count);
  auto rings = mx::per_device(
      mesh, [](auto& device) { return mx::make_ring<std::int64_t, std::uint32_t, x>(device, 4, {.chunk_rows = 16}); });
  auto rows = mx::empty<std::uint32_t, ragged_rows>(mesh, {mx::index_t{300} * device_count, 4});
  const auto look_up = mx::shard_map([&](auto& device, auto mine, auto out) {
    mx::ring_lookup(rings[device], mine, row_of_key{device.id()}, mx::into(out));
  });
  for (int batch = 0; batch < 4; ++batch) {
    const std::vector lists(device_count, iota<std::int64_t>(300, std::int64_t{1001} * batch));
    const auto ids = deal(mesh, lists);
    auto before = sim::calls_by_name();
    look_up(ids, mx::into(rows));
    std::vector<std::string_view> costly;
    for (const auto& [name, count] : sim::calls_by_name()) {
      for (const char* word : {"Malloc", "Free", "Create", "Destroy", "Init", "Synchronize"}) {
        if (count != before[name] && name.find(word) != std::string_view::npos) costly.push_back(name);
      }
    }
    CAPTURE(batch, costly);
    CHECK(costly.empty() == (batch != 0));
    CHECK(values_of(rows) == serial_lookup<std::uint32_t>(lists, 4, device_count));
  }
}

/// Keeps one call of the functor pending on every GPU, from when its turn comes until a transfer of that GPU has
/// finished. Returns how many GPUs saw one, or nothing if the functor has no such call.
std::optional<int> transfers_beside(link_kind how, int call, bool serialise, int peers) {
  sim::reset({.seed = static_cast<std::uint64_t>(call), .lazy_transfers = true});
  const line_mesh mesh = linked_by(how, device_count);
  lookup_workload work(mesh, 3, peers);
  std::map<cudaStream_t, cudaStream_t> awaited_by;
  sim::drop_waits([&](const sim::event_wait& wait) {
    awaited_by[wait.stream] = wait.recorded_on;
    return false;
  });
  REQUIRE(work.run());  // a kernel's first launch would wait for the work that is held below
  sim::drop_waits({});
  const auto routings = work.route(work.next_ids());

  std::atomic<bool> started = false;
  std::atomic<bool> released = false;
  std::atomic<int> overlapped = 0;
  std::array<int, device_count> calls{};
  for (int d = 0; d < device_count; ++d) sim::enqueue_until(mesh.stream(d), [&] { return started.load(); });
  const auto rows = work.look_up(routings, [&](int device, cudaStream_t stream) {
    if (serialise) {
      const mx::detail::owned_event transfers_done = mx::detail::make_event();
      mx::detail::record_event(transfers_done, awaited_by.at(stream));
      mx::detail::wait_for_event(stream, transfers_done);
    }
    if (calls[device]++ != call) return;
    sim::enqueue_until(stream, [&, device, at_start = std::int64_t{-1}]() mutable {
      if (released) return true;
      if (at_start < 0) at_start = sim::finished_transfers(device);
      if (sim::finished_transfers(device) == at_start) return false;
      ++overlapped;
      return true;
    });
  });
  started = true;
  CHECK(sim::violations().empty());  // runs all that can run
  released = true;
  CHECK(work.is_right(rows));
  return call < calls[0] ? std::optional(overlapped.load()) : std::nullopt;
}

TEST_CASE("a transfer finishes while each call of the functor is pending, unless the two are serialised") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  const bool serialise = GENERATE(false, true);
  int call = 0;
  for (; const std::optional<int> gpus = transfers_beside(how, call, serialise, 1); ++call) {
    CAPTURE(name_of(how), serialise, call);
    CHECK(gpus == (serialise ? 0 : device_count));
    check_clean();
  }
  CHECK(call == 3 * device_count);
}

TEST_CASE("with all peers in one step, a transfer finishes while the call after each post is pending") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  // These are the first calls after the posts of the keys and of the three ticks.
  for (const int call : {0, 3, 5, 8}) {
    CAPTURE(name_of(how), call);
    CHECK(transfers_beside(how, call, false, 2) == device_count);
    CHECK(transfers_beside(how, call, true, 2) == 0);
    check_clean();
  }
}

/// Stands in for a GPU, to see which kernel is launched.
struct word_probe {
  using kernels = word_probe;
  static constexpr bool on_host = false;
  static inline std::size_t word_bytes = 0;

  static word_probe& of(mx::detail::device_backend& /*backend*/) {
    static word_probe probe;
    return probe;
  }
  static mx::detail::launch_shape grid_for(mx::index_t /*items*/) { return {}; }
  template <class Word>
  static void launch(mx::detail::launch_shape /*shape*/, const mx::detail::move_rows_kernel<Word>& /*body*/) {
    word_bytes = sizeof(Word);
  }
};

SUITE_CASE("rows are copied in the widest word that their width and addresses allow") {
  mx::detail::cpu_backend backend;  // the probe ignores it
  alignas(16) std::array<std::byte, 32> memory{};
  const auto word_for = [&](int out, int rows, mx::index_t row_bytes) {
    mx::detail::move_rows<word_probe>(backend,
                                      {{&memory.at(out), row_bytes}, {&memory.at(rows), row_bytes}, 1, row_bytes});
    return word_probe::word_bytes;
  };
  CHECK(word_for(0, 16, 256) == 16);
  CHECK(word_for(0, 16, 48) == 16);
  CHECK(word_for(8, 16, 256) == 8);
  CHECK(word_for(0, 20, 256) == 4);
  CHECK(word_for(0, 16, 6) == 2);
  CHECK(word_for(0, 16, 3) == 1);
}

}  // namespace test::lookup_costs
