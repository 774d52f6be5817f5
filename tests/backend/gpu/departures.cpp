// Ranks that leave or stay away, and an NCCL that is too old.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <latch>
#include <optional>
#include <stdexcept>
#include <thread>

#include <meshax/backend/nccl/node_board.hpp>
#include <meshax/backend/nccl/process_link.hpp>

#include "backend/gpu/ranks.hpp"

namespace test::departures {

using namespace std::chrono_literals;

inline void read_sum(const line_mesh& mesh, bool throws = false) {
  mx::shard_map(mesh, [throws](auto& device) {
    if (throws) throw std::runtime_error("bad batch");
    (void)mx::to_host(device, mx::psum<x>(device, mx::to_device(device, std::vector{1})));
  })();
}

TEST_CASE("a rank that returns or throws is named by all who need it, without the deadline") {
  const int ranks = GENERATE(2, 6);
  const bool throws = GENERATE(false, true);
  const std::size_t buffered = GENERATE(0U, 4096U);
  CAPTURE(ranks, throws, buffered);
  sim::reset({.buffered_bytes = buffered, .patience = 10s});
  const auto messages = with_meshes(ranks, {.deadline = 1min}, [&](int rank, const line_mesh& mesh) {
    read_sum(mesh);
    if (rank != 1 || throws) read_sum(mesh, rank == 1);
  });
  CHECK(messages[1] == (throws ? "device 1: bad batch" : nothing_thrown));
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank != 1) check_mentions(messages[rank], throws ? "1 has stopped after this: bad batch" : "device 1 has left");
  }
  check_clean_but_for_mismatches();
}

TEST_CASE("ranks go on among themselves after one has left, until an asynchronous call needs it") {
  const bool needed = GENERATE(false, true);
  sim::reset({.buffered_bytes = GENERATE(0U, 4096U), .patience = 10s});
  const auto messages = with_meshes(5, {.deadline = 1min}, [&](int rank, const line_mesh& mesh) {
    read_sum(mesh);
    if (rank == 0) return;
    mx::shard_map(mesh, [&](auto& device) {
      const auto one = mx::to_device(device, std::vector{1});
      if (rank == 2) std::this_thread::sleep_for(400ms);
      auto sum = mx::psum<x>(device, one, mx::index_groups{{{0}, {1, 2, 3, 4}}}, mx::async);
      mx::detail::require(mx::to_host(device, sum.wait())(0) == 4, "a wrong sum");
      if (needed) (void)mx::to_host(device, mx::psum<x>(device, one, mx::async).wait());
    })();
  });
  for (int rank = 1; rank < 5; ++rank) check_mentions(messages[rank], needed ? "device 0 has left" : nothing_thrown);
  check_clean_but_for_mismatches();
}

TEST_CASE("a rank that leaves at once, or before a graph's last launch, is named") {
  const int launches = GENERATE(0, 2);
  sim::reset({.buffered_bytes = GENERATE(0U, 4096U), .patience = 10s});
  const auto messages = with_meshes(2, {.deadline = 1min}, [&](int rank, const line_mesh& mesh) {
    if (launches == 0) return rank == 0 ? void() : read_sum(mesh);
    const auto in = mx::zeros<int, mx::spec<x>>(mesh, {2});
    auto out = mx::zeros<int, mx::spec<x>>(mesh, {2});
    const auto step =
        mx::shard_map([](auto& device, auto block, auto sum) { mx::psum<x>(device, block, mx::into(sum)); });
    const mx::graph graph(mesh, [&] { step(in, mx::into(out)); });
    for (int i = 0; i < launches + rank; ++i) graph.launch();
    mesh.synchronize();
  });
  CHECK(messages[0] == nothing_thrown);
  check_mentions(messages[1], "device 0 has left");
  check_clean_but_for_mismatches();
}

TEST_CASE("a rank that throws is named on another node too") {
  sim::reset({.buffered_bytes = 4096, .processes_a_node = 1, .patience = 10s});
  const auto messages = with_meshes(3, {.deadline = 1min}, [&](int rank, const line_mesh& mesh) {
    read_sum(mesh);
    read_sum(mesh, rank == 1);
  });
  for (const std::string& message : messages) check_mentions(message, "bad batch");
  check_clean_but_for_mismatches();
}

TEST_CASE("a rank that has made all its calls may leave before a peer's stream comes to its data") {
  sim::reset({.buffered_bytes = 4096, .patience = 10s});
  std::atomic<bool> looked = false;
  // Among seven, rank 0 sends to rank 1 and never hears from it, so it does not wait for it.
  const auto messages = with_meshes(7, {.deadline = 1min}, [&](int rank, const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& device) {
      const auto values = mx::to_device(device, std::vector{rank});
      if (rank == 1) sim::enqueue_until(mesh.stream(rank), [&] { return looked.load(); });
      const auto shifted = mx::ppermute<x>(device, values, mx::shift{1});
      if (rank == 1) {
        const bool gone = mx::detail::poll_for(1min, [] { return sim::calls("ncclCommDestroy") > 0; });
        std::this_thread::sleep_for(500ms);  // for the watchdog to read the board
        looked = true;
        mx::detail::require(gone, "nobody has left");
      }
      mx::detail::require(mx::to_host(device, shifted)(0) == (rank + 6) % 7, "a wrong value");
    })();
  });
  CHECK(messages == std::vector(7, nothing_thrown));
  check_clean();
}

TEST_CASE("a rank that has signed off is named by one that would connect to it") {
  sim::reset({.buffered_bytes = 4096, .patience = 10s});
  const auto messages = with_meshes(7, {.deadline = 1min}, [&](int rank, const line_mesh& mesh) {
    if (rank != 1) return;
    mx::detail::poll_for(1min, [] { return sim::calls("ncclCommDestroy") > 0; });
    mx::shard_map(mesh, [](auto& device) {
      (void)mx::to_host(device, mx::precv(mx::psend<x>(device, mx::to_device(device, std::vector{1}), {{1, 0}})));
    })();
  });
  check_mentions(messages[1], "psend", "device 0 has left: it has destroyed its devices");
}

TEST_CASE("a forked child that destroys its parent's devices ends, and the job goes on") {
  sim::reset({.patience = 10s});
  const auto messages = with_communicators(2, true, [&](int rank, const own_communicator& comm) {
    std::optional mesh(mx::make_mesh<x>(mx::gpu::devices(comm.get(), {.deadline = 1min})));
    if (rank == 0) {
      const pid_t child = fork();
      if (child == 0) {
        alarm(20);
        mesh.reset();
        _exit(0);
      }
      int status = -1;
      mx::detail::require(waitpid(child, &status, 0) == child && status == 0, "the child has ended with ", status);
    }
    read_sum(*mesh);
  });
  CHECK(messages == std::vector(2, nothing_thrown));
  check_clean();
}

TEST_CASE("a node's board tells of a process that has ended without a word") {
  using mx::detail::node_board;
  node_board first;
  first.share(first.own(), 0);
  {
    node_board second;
    second.share(first.own(), 1);
    CHECK_FALSE(first.read(1));
    CHECK_FALSE(second.read(0));

    node_board stranger;
    node_board::address stale = first.own();
    ++stale.key;
    stranger.share(stale, 2);
    stranger.write(2, "not for this board");
  }
  check_mentions(static_cast<const char*>(first.read(1).value_or(mx::detail::stamp{}).text), "device 1 has left");
  CHECK_FALSE(first.read(2));
  CHECK_FALSE(first.read(node_board::anyone));
}

TEST_CASE("a rank gets its exception, and is rid of its devices, while its node's other rank stays away") {
  const bool throws = GENERATE(false, true);
  sim::reset({.buffered_bytes = GENERATE(0U, 4096U), .patience = 1min});
  std::latch gone(1);
  const auto messages = with_communicators(2, true, [&](int rank, const own_communicator& comm) {
    const std::string message = message_of([&] {
      const auto mesh = mx::make_mesh<x>(mx::gpu::devices(comm.get(), {.deadline = 1h}));
      read_sum(mesh);
      if (rank == 1) gone.wait();
      if (rank == 1 || throws) read_sum(mesh, rank == 0);
    });
    if (rank == 0) {
      const bool nccl_waits = !mx::detail::closer::wait_for_all(10ms);
      gone.count_down();
      mx::detail::require(nccl_waits, "the abort has returned");
    }
    throw std::runtime_error(message);
  });
  CHECK(messages[0] == (throws ? "device 0: bad batch" : nothing_thrown));
  check_mentions(messages[1], throws ? "device 0 has stopped after this: bad batch" : "device 0 has left");
  check_clean_but_for_mismatches();
}

// It ends the program, so it needs more than a filter that happens to match.
TEST_CASE("a rank exits while its abort still waits for the node's other rank", "[.][exit]") {
  if (std::getenv("MESHAX_TEST_EXIT") == nullptr) return;
  sim::reset({.buffered_bytes = 4096, .patience = 1min});
  std::latch never(1);
  with_communicators(2, true, [&](int rank, const own_communicator& comm) {
    const std::string message = message_of([&] {
      const auto mesh = mx::make_mesh<x>(mx::gpu::devices(comm.get()));
      read_sum(mesh);
      rank == 0 ? read_sum(mesh, true) : never.wait();
    });
    std::exit(message == "device 0: bad batch" && !mx::detail::closer::wait_for_all(10ms) ? 0 : 1);
  });
}

/// Stands in for MPI, which would say that the peer left after its first call.
class scripted_lookout final : public mx::detail::lookout {
 public:
  void note_call(const mx::detail::device_group& /*group*/) override { ++calls_; }
  void check(mx::detail::function_ref<std::optional<mx::detail::standing>()> where) override {
    mx::detail::require(calls_ <= 1 || !where(), "the peer has left");
  }

 private:
  int calls_ = 0;
};

inline void look_out(const line_mesh& mesh) {
  dynamic_cast<mx::detail::nccl_process_link&>(mx::detail::access::state(mesh).devices->local(0).link())
      .look_out_with(std::make_unique<scripted_lookout>());
}

TEST_CASE("a rank is rid of its devices while its peers are busy elsewhere, and they get its data") {
  sim::reset({.buffered_bytes = GENERATE(0U, 4096U), .processes_a_node = GENERATE(1, 8), .patience = 1min});
  std::latch gone(1);
  const auto messages = with_communicators(3, true, [&](int rank, const own_communicator& comm) {
    {
      const auto mesh = mx::make_mesh<x>(mx::gpu::devices(comm.get(), {.deadline = 1h}));
      const auto sums = mx::shard_map<mx::spec<x>>(
          mesh, [](auto& device) { return mx::psum<x>(device, mx::to_device(device, std::vector{1})); })();
      if (rank != 0) gone.wait();
      mx::shard_map(
          [](auto& device, auto sum) { mx::detail::require(mx::to_host(device, sum)(0) == 3, "a wrong sum"); })(sums);
    }
    if (rank != 0) return;
    mx::detail::check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");  // No kernel is left waiting either.
    gone.count_down();
  });
  CHECK(messages == std::vector(3, nothing_thrown));
  CHECK(sim::calls("ncclCommDestroy") == 3);
  check_clean();
}

TEST_CASE("a lookout ends the wait for a rank that has kept its devices") {
  sim::reset({.buffered_bytes = 4096, .patience = 10s});
  std::latch told(1);
  std::string seen;
  with_meshes(2, {.deadline = 1min}, [&](int rank, const line_mesh& mesh) {
    look_out(mesh);
    read_sum(mesh);
    if (rank == 1) return told.wait();
    seen = message_of([&] { read_sum(mesh); });
    told.count_down();
  });
  check_mentions(seen, "the peer has left");
}

SUITE_CASE("ranks that agree destroy their communicators, and abort none") {
  CHECK(with_meshes(4, {}, [](int /*rank*/, const line_mesh& mesh) { read_sum(mesh); }) ==
        std::vector(4, nothing_thrown));
  CHECK(sim::calls("ncclCommDestroy") == 4);
  CHECK(sim::calls("ncclCommAbort") == 4);  // the caller's own
}

TEST_CASE("an NCCL before 2.26 is refused with both numbers") {
  sim::reset({.nccl_version = 22501});
  CHECK_ERROR(mx::gpu::devices(2), "NCCL 2.25.1", "2.26 or later");
  for (const std::string& message : with_meshes(2, {}, [](int /*rank*/, const line_mesh& /*mesh*/) {}))
    check_mentions(message, "NCCL 2.25.1", "2.26 or later");
  CHECK(mx::gpu::logical_devices(2).size() == 2);
  check_clean();
  sim::reset({.nccl_version = 2708});
  CHECK_ERROR(mx::gpu::devices(2), "NCCL 2.7.8");
  sim::reset({.nccl_version = 22602});
  CHECK(mx::gpu::devices(2).size() == 2);
}

SUITE_CASE("only copies need access to another GPU's pool") {
  CHECK(lookup_workload(linked_by(link_kind::nccl, 3)).run());
  CHECK(sim::calls("cudaMemPoolSetAccess") == 0);
  CHECK(lookup_workload(linked_by(link_kind::copies, 3)).run());
  CHECK(sim::calls("cudaMemPoolSetAccess") == 6);  // each of three to the other two
}

}  // namespace test::departures
