// Every CUDA and NCCL call fails in turn.

#include <chrono>
#include <optional>
#include <set>

#include "backend/gpu/sweep.hpp"

namespace test::failures {

TEST_CASE("a call that fails while devices are made is named, and nothing leaks") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  CAPTURE(name_of(how));
  const auto names = fail_each_call([&](const arm_function& arm) {
    arm();
    return message_of<mx::error>([&] {
      const line_mesh mesh = linked_by(how, 2);
      sim::fail_call(0);
    });
  });
  CHECK(names.contains("cudaMemPoolCreate"));
  CHECK(names.contains("ncclCommInitRankConfig") == (how == link_kind::nccl));
}

TEST_CASE("a call that fails while devices are destroyed leaks nothing") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  std::int64_t n = 0;
  do {
    sim::reset({.seed = static_cast<std::uint64_t>(++n)});
    {
      lookup_workload work(linked_by(how, 2), 1);
      work.look_up(work.next_ids());
      sim::fail_call(n);
    }
    sim::fail_call(0);
    CAPTURE(name_of(how), n, sim::failed_call());
    check_clean();
  } while (!sim::failed_call().empty());
  CHECK(n > 40);
}

TEST_CASE("a call that fails in a lookup is named, and the next lookup is right or refused") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  CAPTURE(name_of(how));
  const auto names = fail_each_call([&](const arm_function& arm) {
    const line_mesh mesh = linked_by(how, 3);
    std::optional<lookup_workload> work;
    arm();
    const auto look_up = [&] {
      const bool right = (work ? *work : work.emplace(mesh, 1)).run();
      CHECK(right);
    };
    const std::string message = message_of<mx::error>(look_up);
    sim::fail_call(0);
    const std::string next = message_of<mx::error>(look_up);
    if (next != nothing_thrown) {
      CHECK(how == link_kind::nccl);
      check_mentions(next, "make new devices");
    }
    return message;
  });
  for (const char* name : {"cudaLaunchKernelEx", "cudaMallocFromPoolAsync", "cudaStreamWaitEvent", "cudaMemcpyAsync",
                           "cudaStreamQuery", "cudaSetDevice"}) {
    CHECK(names.contains(name));
  }
  CHECK(names.contains("ncclCommGetAsyncError") == (how == link_kind::nccl));
  CHECK(names.contains("ncclRecv") == (how == link_kind::nccl));
}

TEST_CASE("an asynchronous NCCL error ends a lookup, and new devices work") {
  sim::reset({.patience = std::chrono::seconds(10)});
  {
    lookup_workload work(linked_by(link_kind::nccl, 3));
    // In the first batch, the error finds every thread inside a kernel's first launch.
    if (GENERATE(false, true)) CHECK(work.run());
    const auto fail = [](int device, cudaStream_t /*stream*/) {
      if (device == 1) sim::inject_nccl_error(1);
    };
    CHECK_ERROR(work.run(fail), "remote process exited");
    CHECK_ERROR(work.run(), "remote process exited", "make new devices");
  }
  CHECK(lookup_workload(linked_by(link_kind::nccl, 3)).run());
  check_clean();
}

TEST_CASE("GPUs without peer access can be linked") {
  const link_kind how = GENERATE(link_kind::nccl, link_kind::copies);
  sim::reset({.peer_access = false});
  CHECK(lookup_workload(linked_by(how, 3)).run());
  check_clean();
}

TEST_CASE("four logical devices share one GPU, and leave the current one alone") {
  sim::reset({.gpus = 2});
  {
    const auto mesh = mx::make_mesh<x>(mx::gpu::logical_devices(4, 1));
    CHECK(lookup_workload(mesh).run());
    check_mentions(mesh.device_name(3), "GPU 1");
  }
  int current = -1;
  REQUIRE(cudaGetDevice(&current) == cudaSuccess);
  CHECK(current == 0);
  CHECK(sim::finished_transfers(0) == 0);
  CHECK(sim::finished_transfers(1) > 0);
  CHECK_ERROR(mx::gpu::logical_devices(0), "at least 1");
  CHECK_ERROR(mx::gpu::logical_devices(4, 2), "no GPU 2");
  CHECK_ERROR(mx::gpu::devices(3), "logical_devices");
  CHECK_ERROR(mx::gpu::devices(ncclComm_t{}), "communicator is null");
  check_clean();
}

}  // namespace test::failures
