// A mesh over the caller's own communicator, with one simulated process a rank.

#include <unistd.h>

#include <atomic>
#include <barrier>
#include <chrono>
#include <latch>
#include <map>
#include <stdexcept>

#include "backend/gpu/ranks.hpp"

namespace test::processes {

using namespace std::chrono_literals;

/// Short, for the tests that wait it out. The simulator must not call that a deadlock first.
const mx::device_options impatient{.deadline = 1s};
const sim::options patient{.patience = 10s};

TEST_CASE("the program for real NCCL ranks gives right results") {
  const int ranks = GENERATE(1, 2, 3);
  const int gpus = GENERATE(1, 3);
  sim::reset({.gpus = gpus, .seed = static_cast<std::uint64_t>(ranks + gpus)});
  const auto folder = std::filesystem::temp_directory_path() / ("meshax-ranks-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  CHECK(in_processes(ranks, [&](int rank) { run_rank(rank, ranks, folder); }) == std::vector(ranks, nothing_thrown));
  std::filesystem::remove_all(folder);
  check_clean();
}

SUITE_CASE("ranks that share an id connect, each on the GPU that it chose") {
  ncclUniqueId id{};
  REQUIRE(ncclGetUniqueId(&id) == ncclSuccess);
  const auto messages = in_processes(3, [&](int rank) {
    const auto all = mx::detail::nccl_rank(id, rank, 3, 2 * rank, {}, mx::detail::launch_strided_copy);
    const auto mesh = mx::make_mesh<x>(mx::detail::access::make<mx::device_set<mx::gpu::platform>>(all));
    mx::detail::require(lookup_workload(mesh).run(), "wrong rows");
    throw std::runtime_error(mesh.device_name(rank).substr(0, 5));
  });
  CHECK(messages == std::vector<std::string>{"GPU 0", "GPU 2", "GPU 4"});
}

SUITE_CASE("across processes a lookup reads back once a rank") {
  std::latch ready(3);
  std::latch counted(1);
  std::latch done(3);
  std::int64_t copies = 0;
  const auto messages = with_meshes(3, {}, [&](int rank, const line_mesh& mesh) {
    lookup_workload work(mesh);
    const auto ids = work.next_ids();
    ready.arrive_and_wait();
    if (rank == 0) {
      copies = -sim::device_to_host_copies();
      counted.count_down();
    }
    counted.wait();
    work.look_up(ids);
    done.arrive_and_wait();
    if (rank == 0) copies += sim::device_to_host_copies();
  });
  CHECK(messages == std::vector(3, nothing_thrown));
  CHECK(copies == 3);
}

SUITE_CASE("ranks learn at to_host that their host data differed") {
  const auto copies = with_meshes(2, {}, [](int rank, const line_mesh& mesh) {
    values_of(mx::shard<mx::spec<mx::none>>(mesh, std::vector{rank}));
  });
  for (const std::string& message : copies) check_mentions(message, "shard: the host data is not replicated");
}

TEST_CASE("ranks learn at their next wait that their bodies returned different trees") {
  const int odd = GENERATE(-1, 1);
  sim::reset(patient);
  const auto messages = with_meshes(4, {}, [&](int rank, const line_mesh& mesh) {
    const auto made = mx::shard_map<mx::spec<x>>(
        mesh, [&](auto& device) { return std::map{std::pair{rank == odd, mx::zeros<int>(device, 1)}}; })();
    mesh.synchronize();
  });
  for (const std::string& message : messages) {
    if (odd < 0) {
      CHECK(message == nothing_thrown);
    } else {
      check_mentions(message, "disagree", "trees of the same lengths and keys");
    }
  }
  odd < 0 ? check_clean() : check_clean_but_for_mismatches();
}

SUITE_CASE("ranks swap the lengths of a tiled all_to_all only if they may differ") {
  // In the second case the blocks are uneven, and in the third the body makes them so.
  const auto [length, trims, swaps] =
      GENERATE(table<int, bool, bool>({{4, false, false}, {3, false, true}, {4, true, true}}));
  const std::vector<int> expected = trims         ? std::vector{0, 2, 3}
                                    : length == 3 ? std::vector{0, 2, 1}
                                                  : std::vector{0, 2, 1, 3};
  std::barrier together(2);
  std::int64_t copies = 0;
  const auto messages = with_meshes(2, {}, [&, n = length, trimmed = trims](int rank, const line_mesh& mesh) {
    const auto values = mx::shard<mx::spec<x>>(mesh, iota<int>(n));
    const auto count_copies = [&](int sign) {
      together.arrive_and_wait();
      if (rank == 0) copies += sign * sim::device_to_host_copies();
      together.arrive_and_wait();
    };
    using dealt = mx::spec<mx::ragged<x>>;
    const auto deal_all = mx::shard_map<dealt>(
        [](auto& device, auto block) { return mx::all_to_all<x>(device, block, 0, 0, mx::tiled); });
    const auto deal_some = mx::shard_map<dealt>([](auto& device, auto block) {
      return mx::all_to_all<x>(device, block.rows(0, 1 + mx::axis_index<x>(device)), 0, 0, mx::tiled);
    });
    count_copies(-1);
    const auto result = trimmed ? deal_some(values) : deal_all(values);
    count_copies(1);
    mx::detail::require(values_of(result) == expected, "wrong values");
  });
  CHECK(messages == std::vector(2, nothing_thrown));
  CHECK((copies > 0) == swaps);
}

TEST_CASE("a rank that throws gets its own error, its peers name it, and the caller's communicator survives") {
  // In the first batch a peer is stuck in a kernel's first launch; in the second, in a wait of the library's.
  const int batches = GENERATE(1, 2);
  sim::reset({.buffered_bytes = 4096, .patience = 10s});
  std::atomic<int> usable = 0;
  const auto messages = with_communicators(3, true, [&](int /*rank*/, const own_communicator& comm) {
    const std::string message = message_of([&] {
      lookup_workload work(mx::make_mesh<x>(mx::gpu::devices(comm.get(), {.deadline = 1min})));
      if (batches == 2) work.run();
      work.run([](int device, cudaStream_t /*stream*/) {
        if (device == 1) throw std::runtime_error("bad key");
      });
    });
    usable += lookup_workload(mx::make_mesh<x>(mx::gpu::devices(comm.get()))).run() ? 1 : 0;
    throw std::runtime_error(message);
  });
  CHECK(messages[1] == "device 1: bad key");
  for (const int peer : {0, 2}) check_mentions(messages[peer], "device 1 has stopped after this");
  CHECK(usable == 3);
  check_clean_but_for_mismatches();
}

TEST_CASE("a rank that is stuck inside CUDA is freed by the deadline, or at once by an asynchronous error") {
  const bool remote_error = GENERATE(false, true);
  sim::reset(patient);
  std::latch gave_up(1);
  const auto messages =
      with_meshes(2, remote_error ? mx::device_options{} : impatient, [&](int rank, const line_mesh& mesh) {
        lookup_workload work(mesh);
        work.run();
        int calls = 0;
        work.run([&](int /*device*/, cudaStream_t /*stream*/) {
          // The third call follows a post of rows, which rank 1 stalls before.
          if (++calls != (rank == 0 ? 3 : 2)) return;
          if (rank == 1) return gave_up.wait();
          if (remote_error) sim::inject_nccl_error(0);
          mx::detail::check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
          if (remote_error) sim::inject_nccl_error(1);
          gave_up.count_down();
        });
      });
  if (!remote_error) check_mentions(messages[0], ", in ring_lookup with device 1:");
  for (const std::string& message : messages) {
    check_mentions(message, remote_error ? "remote process exited" : "gave up after 1000 ms");
  }
  check_clean();
}

TEST_CASE("a rank may block on its peers between starting a sum of several rounds and waiting for it") {
  sim::reset(patient);
  std::latch summed(3);
  const auto messages = with_meshes(4, {}, [&](int rank, const line_mesh& mesh) {
    mx::shard_map(mesh, [&](auto& device) {
      auto sum = mx::psum<x>(device, mx::to_device(device, std::vector{rank}), mx::async);
      if (rank == 0) summed.wait();
      const int total = mx::to_host(device, sum.wait())(0);
      if (rank != 0) summed.count_down();
      mx::detail::require(total == 6, "a wrong sum");
    })();
  });
  CHECK(messages == std::vector(4, nothing_thrown));
  check_clean();
}

TEST_CASE("a rank that never makes its devices is waited for until the deadline") {
  sim::reset(patient);
  std::latch gave_up(1);
  const auto messages = with_communicators(2, false, [&](int rank, const own_communicator& comm) {
    if (rank == 1) return gave_up.wait();
    const std::string message = message_of([&] { mx::gpu::devices(comm.get(), {.deadline = 50ms}); });
    gave_up.count_down();
    throw std::runtime_error(message);
  });
  check_mentions(messages[0], "gave up after 50 ms", "ncclCommSplit");
  check_clean();
}

TEST_CASE("a call that fails on one rank is named there, and the other ends when NCCL reports the loss") {
  const auto names = fail_each_call([](const arm_function& arm) {
    std::latch connected(2);
    std::latch armed(1);
    std::latch done(2);
    const auto messages = with_meshes(2, {}, [&](int rank, const line_mesh& mesh) {
      lookup_workload work(mesh, 1);
      connected.arrive_and_wait();
      if (rank == 0) {
        arm();
        armed.count_down();
      }
      armed.wait();
      const std::string message = message_of([&] { mx::detail::require(work.run(), "wrong rows"); });
      if (message != nothing_thrown) sim::inject_nccl_error(1 - rank);
      done.arrive_and_wait();
      sim::fail_call(0);
      throw std::runtime_error(message);
    });
    for (const std::string& message : messages) CHECK(message.find("wrong rows") == std::string::npos);
    return messages[0] == messages[1] ? messages[0] : messages[0] + "; " + messages[1];
  });
  CHECK(names.contains("ncclSend"));
}

}  // namespace test::processes
