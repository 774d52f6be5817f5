// Graphs, where it takes the simulator's controls or several processes.

#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <future>
#include <latch>
#include <optional>

#include "backend/gpu/ranks.hpp"

namespace test::replays {

using namespace std::chrono_literals;
using split = mx::spec<x>;

/// Sums over all devices and then rotates, several times through temporaries.
struct sums {
  explicit sums(const line_mesh& mesh)
      : in(mx::zeros<int, split>(mesh, {mesh.size()})), out(mx::zeros<int, split>(mesh, {mesh.size()})) {}

  void operator()(int rounds = 1) {
    mx::shard_map([rounds](auto& device, auto block, auto result) {
      for (int i = 0; i < rounds; ++i)
        mx::ppermute<x>(device, mx::psum<x>(device, block), mx::shift{1}, mx::into(result));
    })(in, mx::into(out));
  }

  void set(int first) { mx::shard(iota<int>(in.size(), first), mx::into(in)); }
  int result() const { return values_of(out).at(0); }

  mx::sharded_array<int, split, line_mesh> in;
  mx::sharded_array<int, split, line_mesh> out;
};

TEST_CASE("a launch makes no call for the captured work, and temporaries share memory") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  sim::reset({.seed = GENERATE(1U, 2U, 3U)});
  {
    const line_mesh mesh = linked_by(how, 3);
    sums work(mesh);
    const int before = sim::live().allocations;
    std::optional<mx::graph> graph(std::in_place, mesh, [&] { work(20); });
    CHECK(sim::live().allocations - before <= 2 * 3);
    work.set(1);
    const std::int64_t calls = sim::calls();
    graph->launch();
    CHECK(sim::calls() - calls < 60);
    CHECK(sim::calls("cudaGraphLaunch") == (how == link_kind::nccl ? 3 : 1));
    CHECK(sim::prioritized_instances() == sim::calls("cudaGraphLaunch"));
    CHECK(work.result() == 6);
    graph.reset();
    mesh.synchronize();
    CHECK(sim::live().allocations == before);
  }
  check_clean();
}

TEST_CASE("a call that fails in a capture or a launch is named, and nothing leaks") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  CAPTURE(name_of(how));
  const auto names = fail_each_call([&](const arm_function& arm) {
    const line_mesh mesh = linked_by(how, 2);
    sums work(mesh);
    arm();
    return message_of<mx::error>([&] {
      const mx::graph graph(mesh, [&] { work(); });
      graph.launch();
      sim::fail_call(0);
    });
  });
  for (const char* name : {"cudaStreamBeginCapture", "cudaStreamEndCapture", "cudaGraphLaunch", "cudaUserObjectCreate"})
    CHECK(names.contains(name));
}

SUITE_CASE("a capture leaves the stall guard and a trace in peace") {
  const line_mesh mesh = linked_by(link_kind::nccl, 2);
  sums work(mesh);
  const mx::trace traced(mesh);
  std::atomic<bool> released = false;
  work();
  // The guard polls as long as a transfer is pending.
  sim::enqueue_until(mesh.stream(0), [&] { return released.load(); });
  work();
  const mx::graph graph(mesh, [&] {
    mx::shard_map([](auto& device, auto block, auto result) {
      auto sum = mx::psum<x>(device, block, mx::into(result), mx::async);
      for (const std::int64_t seen = sim::calls("cudaStreamQuery"); sim::calls("cudaStreamQuery") < seen + 2;)
        std::this_thread::sleep_for(5ms);
      sum.wait();
    })(work.in, mx::into(work.out));
    released = true;
  });
  work.set(4);
  graph.launch();
  CHECK(work.result() == 9);
  check_mentions(traced.json(), "psum");
}

SUITE_CASE("a call of the caller's that breaks the capture is explained") {
  const line_mesh mesh = linked_by(link_kind::nccl, 2);
  CHECK_ERROR(mx::graph(mesh, [&] { (void)cudaStreamSynchronize(mesh.stream(1)); }), "cannot be captured was made");
  CHECK(sim::violations().size() == 1);
  sim::clear_violations();
  CHECK(lookup_workload(mesh).run());
}

SUITE_CASE("NCCL devices are captured all or none, and a collective wholly or not at all") {
  const line_mesh mesh = linked_by(link_kind::nccl, 2);
  const auto capturing = [](cudaStream_t stream, const auto& calls) {
    mx::detail::check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "begin");
    const std::shared_ptr<void> ender(nullptr, [stream](void* /*nothing*/) {
      cudaGraph_t graph = nullptr;
      if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) (void)cudaGraphDestroy(graph);
    });
    calls();
  };
  sums work(mesh);
  CHECK_ERROR(capturing(mesh.stream(1), [&] { work(); }), "only one of devices", "all or none");
  CHECK_ERROR(mx::shard_map([&](auto& device, auto block) {
                auto sum = mx::psum<x>(device, block, mx::async);
                capturing(device.stream(), [&] { sum.wait(); });
              })(work.in),
              "half captured");
  CHECK(lookup_workload(mesh).run());
}

SUITE_CASE("another thread's call waits for the end of a capture") {
  const line_mesh mesh = linked_by(link_kind::copies, 1);
  sums work(mesh);
  work.set(5);
  const own_stream own;
  const std::function<void()> calls[] = {[&] { work(); },
                                         [&] { mx::with_streams(mesh, std::vector{own.get()}, [&] { work(); }); }};
  const auto& call = calls[GENERATE(0, 1)];
  std::future<void> other;
  const mx::graph graph(mesh, [&] {
    other = std::async(std::launch::async, call);
    CHECK(other.wait_for(50ms) == std::future_status::timeout);
  });
  other.get();
  CHECK(work.result() == 5);
  work.set(6);
  graph.launch();
  CHECK(work.result() == 5);
}

SUITE_CASE("a capture that waits for another thread's call ends at the deadline") {
  const line_mesh mesh = line(1, {.deadline = 100ms});
  CHECK_ERROR(mx::graph(mesh, [&] { std::async(std::launch::async, [&] { mesh.synchronize(); }).get(); }),
              "gave up after 100 ms", "another thread");
}

SUITE_CASE("device threads do not modify the graph object that they share") {
  const line_mesh mesh = linked_by(link_kind::copies, 3);
  sums work(mesh);
  const mx::graph graph(mesh, [&] {
    const std::int64_t before = sim::calls("cudaGraphRetainUserObject");
    work();
    CHECK(sim::calls("cudaGraphRetainUserObject") == before);
  });
}

TEST_CASE("a mesh waits for the launch of a graph that the caller has destroyed") {
  sim::reset({.patience = 10s});
  std::array<int, 2> results{};
  const auto messages = with_meshes(2, {}, [&](int rank, const line_mesh& mesh) {
    sums work(mesh);
    work.set(1);
    const cudaStream_t stream = mesh.stream(rank);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    mx::detail::check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "begin");
    work();
    mx::detail::check_cuda(cudaStreamEndCapture(stream, &graph), "end");
    mx::detail::check_cuda(cudaGraphInstantiateWithFlags(&instance, graph, 0), "instantiate");
    // Longer than a mesh waits for a graph to be destroyed.
    sim::enqueue_until(
        stream, [end = std::chrono::steady_clock::now() + 1500ms] { return std::chrono::steady_clock::now() > end; });
    mx::detail::check_cuda(cudaGraphLaunch(instance, stream), "launch");
    sim::enqueue_until(stream, [&results, rank] { return ++results.at(rank) != 0; });
    mx::detail::check_cuda(cudaGraphExecDestroy(instance), "destroy");
    mx::detail::check_cuda(cudaGraphDestroy(graph), "destroy");
  });
  CHECK(messages == std::vector(2, nothing_thrown));
  CHECK(results == std::array{1, 1});
  CHECK(sim::calls("ncclCommAbort") == 2);  // the caller's own two
  check_clean();
}

SUITE_CASE("reshard is captured") {
  const line_mesh mesh = linked_by(GENERATE(link_kind::nccl, link_kind::copies), 3);
  auto in = mx::zeros<int, split>(mesh, {5});
  auto out = mx::zeros<int, mx::spec<mx::none>>(mesh, {5});
  const mx::graph graph(mesh, [&] { mx::reshard(in, mx::into(out)); });
  mx::shard(iota<int>(5), mx::into(in));
  graph.launch();
  CHECK(values_of(out) == iota<int>(5));
}

TEST_CASE("copies between GPUs without peer access are refused in a capture") {
  sim::reset({.peer_access = false});
  {
    sums work(linked_by(link_kind::copies, 2));
    CHECK_ERROR(mx::graph(work.in.mesh(), [&] { work(); }), "without peer access");
  }
  check_clean();
}

TEST_CASE("a rank that skips a launch, or throws in the capture, hangs nobody") {
  const bool throws = GENERATE(false, true);
  sim::reset({.buffered_bytes = 4096, .patience = 10s});
  std::latch gave_up(1);
  const auto messages = with_meshes(2, {.deadline = 1s}, [&](int rank, const line_mesh& mesh) {
    sums work(mesh);
    const mx::graph graph(mesh, [&] {
      work();
      if (throws && rank == 1) work.result();
    });
    if (rank == 1) return gave_up.wait();
    graph.launch();
    const std::string message = message_of([&] { mesh.synchronize(); });
    gave_up.count_down();
    throw std::runtime_error(message);
  });
  if (throws) {
    for (const std::string& message : messages) check_mentions(message, "cannot be captured");
  } else {
    check_mentions(messages[0], "gave up after 1000 ms", "in a graph with device 1");
  }
  check_clean_but_for_mismatches();
}

TEST_CASE("devices that go before a graph of the caller's do not wait for it") {
  sim::reset({.patience = 10s});
  cudaGraph_t graph = nullptr;
  {
    const line_mesh mesh = linked_by(link_kind::nccl, 2);
    sums work(mesh);
    cudaGraph_t other = nullptr;
    for (const int id : {0, 1})
      REQUIRE(cudaStreamBeginCapture(mesh.stream(id), cudaStreamCaptureModeGlobal) == cudaSuccess);
    mx::shard_map([](auto& device, auto block, auto result) { mx::psum<x>(device, block, mx::into(result)); })(
        work.in, mx::into(work.out));
    REQUIRE(cudaStreamEndCapture(mesh.stream(0), &graph) == cudaSuccess);
    REQUIRE(cudaStreamEndCapture(mesh.stream(1), &other) == cudaSuccess);
    REQUIRE(cudaGraphDestroy(other) == cudaSuccess);
  }
  REQUIRE(cudaGraphDestroy(graph) == cudaSuccess);
  REQUIRE(mx::detail::closer::wait_for_all(1min));
  check_clean();
}

struct with_variable {
  with_variable(const char* variable, const char* value) : name(variable) { setenv(name, value, 1); }
  with_variable(const with_variable&) = delete;
  with_variable& operator=(const with_variable&) = delete;
  ~with_variable() { unsetenv(name); }

  const char* name;
};

SUITE_CASE("NCCL_COMM_BLOCKING and NCCL_COMM_ID are refused where they would hang") {
  {
    const with_variable blocking("NCCL_COMM_BLOCKING", "1");
    CHECK_ERROR(mx::gpu::devices(2), "NCCL_COMM_BLOCKING is set");
  }
  const with_variable non_blocking("NCCL_COMM_BLOCKING", "0");
  const with_variable fixed("NCCL_COMM_ID", "unused");
  CHECK_ERROR(mx::gpu::devices(2), "NCCL_COMM_ID is set");
  const auto messages = with_meshes(3, {}, [](int /*rank*/, const line_mesh& mesh) {
    mx::shard_map(mesh, [](auto& device) { run_collectives(device); })();
  });
  CHECK(messages == std::vector(3, nothing_thrown));
  CHECK(sim::calls("ncclGetUniqueId") == 1);
}

}  // namespace test::replays
