// A memory resource that calls cudaMalloc and cudaFree, beside NCCL.

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <stdexcept>
#include <thread>

#include "backend/gpu/ranks.hpp"
#include "embedding/tables.hpp"
#include "support/ledger.hpp"

namespace test::resources_beside_nccl {

using namespace std::chrono_literals;

/// Every device pushes a one for each key, and looks the keys up again.
inline void push_and_look_up(mx::device<line_mesh>& device) {
  constexpr int keys = 12;
  auto ring = mx::make_ring<std::int64_t, float, x>(device, 2, {.chunk_rows = 2});
  auto table = make_table(device, 2, {.initial_range = 0}, mx::sgd{.learning_rate = 1});
  const auto ids = mx::to_device(device, iota<std::int64_t>(keys));
  mx::ring_push(ring, ids, upload_rows<float>(device, floats(2UL * keys, 1), keys, 2), table.updater());
  const floats expected(2UL * keys, -static_cast<float>(mx::axis_size<x>(device)));
  mx::detail::require(download_rows(device, mx::ring_lookup(ring, ids, table.finder())) == expected, "a wrong push");
}

/// Throws if a result is wrong.
inline void run_everything(const line_mesh& mesh) {
  mx::detail::require(lookup_workload(mesh).run() && exchange_workload::run(mesh), "wrong rows");
  mx::shard_map(mesh, [](auto& device) {
    push_and_look_up(device);
    run_collectives(device);
  })();
  run_graph(mesh);
}

TEST_CASE("lookups, pushes, collectives and graphs take all their memory from a resource that synchronises") {
  const std::uint64_t seed = GENERATE(1, 2, 3, 4);
  const bool processes = GENERATE(false, true);
  CAPTURE(seed, processes);
  sim::reset({.seed = seed, .lazy_transfers = seed % 2 == 0});
  ledger books;
  if (processes) {
    CHECK(with_meshes(3, booked_in(books), [](int /*rank*/, const line_mesh& mesh) { run_everything(mesh); }) ==
          std::vector(3, nothing_thrown));
  } else {
    run_everything(mx::make_mesh<x>(mx::gpu::devices(4, booked_in(books))));
  }
  books.check_settled();
  CHECK(sim::calls("cudaMalloc") == books.allocations);
  CHECK(sim::calls("cudaMallocFromPoolAsync") + sim::calls("cudaMallocAsync") == 0);
  check_clean();
}

TEST_CASE("when a lookup fails at any allocation or transfer, freeing its blocks waits for no lone kernel") {
  const std::string name = GENERATE("cudaMalloc", "ncclGroupEnd");
  for (int n = 1;; ++n) {
    CAPTURE(name, n);
    sim::reset({.seed = static_cast<std::uint64_t>(n)});
    ledger books;
    const std::string message = message_of([&] {
      lookup_workload work(mx::make_mesh<x>(mx::gpu::devices(2, booked_in(books))), 1);
      const auto ids = work.next_ids();
      sim::fail_call(n, name);
      const std::string thrown = message_of([&] { work.look_up(ids); });
      sim::fail_call(0);
      throw std::runtime_error(thrown);
    });
    books.check_settled();
    check_clean();
    if (sim::failed_call().empty()) {
      CHECK(n > 1);
      break;
    }
    check_mentions(message, name == "cudaMalloc" ? "the memory resource cannot allocate" : name);
  }
}

/// Calls `transfer`, and on another thread `intrude`, once GPU 0 has launched its half and before GPU 1 does. GPU 1
/// goes on when that thread is in `call`, or when it has had `time` to get there.
inline void between_two_launches(const std::function<void()>& transfer, const std::function<void()>& intrude,
                                 std::string_view call, std::chrono::milliseconds time) {
  std::atomic<bool> held = true;
  sim::hold_launches([&](int gpu) { return gpu == 1 && held.load(); });
  const std::int64_t groups = sim::counts(0).nccl_groups;
  auto transferring = std::async(std::launch::async, [&] { return message_of(transfer); });
  const bool launched = mx::detail::poll_for(1min, [&] { return sim::counts(0).nccl_groups > groups; });
  const std::int64_t calls = sim::calls(call);
  auto intruding = std::async(std::launch::async, intrude);
  mx::detail::poll_for(time, [&] { return sim::calls(call) > calls; });
  held = false;
  transferring.get();
  intruding.get();
  sim::hold_launches({});
  REQUIRE(launched);
  CHECK(sim::calls(call) > calls);
}

TEST_CASE("another thread's use of the resource waits for both halves of a transfer, and would deadlock otherwise") {
  sim::reset();
  ledger books;
  {
    const auto mesh = mx::make_mesh<x>(mx::gpu::devices(2, booked_in(books)));
    const auto in = mx::shard<mx::spec<x>>(mesh, std::vector{1, 2});
    auto out = mx::zeros<int, mx::spec<x>>(mesh, {2});
    const auto swap = [&] {
      mx::shard_map([](auto& device, auto block, auto result) {
        mx::ppermute<x>(device, block, mx::shift{1}, mx::into(result));
      })(in, mx::into(out));
    };
    swap();  // connects the two

    auto array = std::optional(mx::zeros<int, mx::spec<x>>(mesh, {2}));
    between_two_launches(swap, [&] { array.reset(); }, "cudaFree", 200ms);

    ledger other_books;
    const auto other = mx::make_mesh<x>(mx::gpu::logical_devices(1, 2, booked_in(other_books)));
    const mx::graph replay(mesh, swap);
    between_two_launches([&] { replay.launch(); }, [&] { (void)mx::empty<int, mx::spec<x>>(other, {1}); }, "cudaMalloc",
                         200ms);

    const auto pooled = mx::make_mesh<x>(mx::gpu::logical_devices(1, 2));
    between_two_launches(swap, [&] { pooled.release_unused_memory(); }, "cudaMemPoolTrimTo", 200ms);
    CHECK(values_of(out) == std::vector{2, 1});
    for (const std::string& violation : sim::violations()) FAIL_CHECK(violation);

    // The control: the same resource, called where meshax cannot guard it.
    booked_resource unguarded(books, 9);
    void* block = unguarded.allocate(mx::gpu::stream(), 4, 256);
    between_two_launches(swap, [&] { unguarded.deallocate(mx::gpu::stream(), block, 4, 256); }, "cudaFree", 1min);
    const std::vector<std::string> violations = sim::violations();
    REQUIRE(!violations.empty());
    check_mentions(violations[0], "deadlock", "cudaFree");
  }
  books.check_settled();
}

TEST_CASE("a transfer gives up on a resource that does not return") {
  sim::reset();
  std::promise<void> entered;
  std::promise<void> released;
  {
    const auto mesh = mx::make_mesh<x>(mx::gpu::devices(2, {.deadline = 2s}));
    const auto in = mx::shard<mx::spec<x>>(mesh, std::vector{1, 2});
    const auto swap = mx::shard_map<mx::spec<x>>(
        [](auto& device, auto block) { return mx::ppermute<x>(device, block, mx::shift{1}); });
    CHECK(values_of(swap(in)) == std::vector{2, 1});

    ledger books;
    const auto stuck = [&](int id) {
      entered.set_value();
      released.get_future().wait();
      return booked_resource(books, id);
    };
    auto other = std::async(std::launch::async, [&] { (void)mx::gpu::logical_devices(1, 2, allocating_with(stuck)); });
    entered.get_future().wait();
    const std::string message = message_of([&] { (void)swap(in); });
    released.set_value();
    other.get();
    check_mentions(message, "gave up after 2000 ms", "a memory resource to return");
  }
  check_clean();
}

/// The current GPU's default pool, which no other GPU may touch. The simulator checks the order of its frees.
struct closed_pool {
  static void* allocate(cuda::stream_ref stream, std::size_t bytes, std::size_t /*alignment*/) {
    void* data = nullptr;
    mx::detail::check_cuda(cudaMallocAsync(&data, bytes, stream.get()), "cudaMallocAsync");
    return data;
  }
  static void deallocate(cuda::stream_ref stream, void* data, std::size_t /*bytes*/, std::size_t /*alignment*/) {
    (void)cudaFreeAsync(data, stream.get());
  }
};

TEST_CASE("copies find a route to a stream-ordered resource that is closed to peers") {
  sim::reset({.seed = GENERATE(1U, 2U, 3U)});
  {
    const auto mesh =
        mx::make_mesh<x>(mx::gpu::devices_on({0, 1, 0}, {.gpu_allocator = [](int /*id*/) { return closed_pool{}; }}));
    CHECK(lookup_workload(mesh).run());
    CHECK(exchange_workload::run(mesh));
  }
  CHECK(sim::calls("cudaMemcpyPeerAsync") > 0);
  check_clean();
}

/// Gives every device the same block.
struct fixed_block {
  void* block;
  void* allocate(cuda::stream_ref /*stream*/, std::size_t /*bytes*/, std::size_t /*alignment*/) const { return block; }
  static void deallocate(cuda::stream_ref /*stream*/, void* /*data*/, std::size_t /*bytes*/, std::size_t /*align*/) {}
};

SUITE_CASE("memory of the host or of another GPU is refused") {
  const auto allocate_on_gpu_1 = [](void* block) {
    const auto devices =
        mx::gpu::logical_devices(1, 1, {.gpu_allocator = [=](int /*id*/) { return fixed_block{block}; }});
    (void)mx::empty<int, mx::spec<x>>(mx::make_mesh<x>(devices), {1});
  };
  alignas(256) int on_host = 0;
  CHECK_ERROR(allocate_on_gpu_1(&on_host), "resource of GPU 1 returned host memory");
  void* on_gpu_0 = nullptr;
  REQUIRE(cudaMalloc(&on_gpu_0, 4) == cudaSuccess);
  CHECK_ERROR(allocate_on_gpu_1(on_gpu_0), "resource of GPU 1 returned memory of GPU 0");
  CHECK(cudaFree(on_gpu_0) == cudaSuccess);
}

SUITE_CASE("a rank whose allocator throws does not leave the others waiting to connect") {
  const auto options = allocating_with([](int id) {
    if (id == 1) throw std::runtime_error("no pool");
    return closed_pool{};
  });
  CHECK(with_meshes(2, options, [](int /*rank*/, const line_mesh& /*mesh*/) {}) ==
        std::vector<std::string>{nothing_thrown, "no pool"});
}

SUITE_CASE("a resource may call cudaMalloc in the strictest capture, and its block lasts as long as the graph") {
  ledger books;
  {
    const auto mesh = line(1, booked_in(books));
    cudaGraph_t graph = nullptr;
    REQUIRE(cudaStreamBeginCapture(mesh.stream(0), cudaStreamCaptureModeGlobal) == cudaSuccess);
    (void)mx::zeros<int, mx::spec<x>>(mesh, {4});
    REQUIRE(cudaStreamEndCapture(mesh.stream(0), &graph) == cudaSuccess);
    mesh.release_unused_memory();
    CHECK(books.live.size() == 1);
    REQUIRE(cudaGraphDestroy(graph) == cudaSuccess);
    CHECK(mx::detail::wait_for_graphs([&] {
      mesh.release_unused_memory();
      return books.live.empty();
    }));
  }
  books.check_settled();
}

}  // namespace test::resources_beside_nccl
