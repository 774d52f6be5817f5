#include <array>
#include <cmath>
#include <latch>

#include "fixture.hpp"

using namespace sim::test;

namespace {

ncclResult_t settle(ncclResult_t result, ncclComm_t comm) {
  while (result == ncclInProgress) ok(ncclCommGetAsyncError(comm, &result));
  return result;
}

ncclUniqueId new_id() {
  ncclUniqueId id{};
  ok(ncclGetUniqueId(&id));
  return id;
}

struct rank_state {
  int rank = 0;
  int peer = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  int* data = nullptr;  ///< {rank + 1, rank + 1, 0, 0}

  ncclResult_t send(std::size_t count = 2) const { return ncclSend(data, count, ncclInt, peer, comm, stream); }
  ncclResult_t receive(std::size_t count = 2) const { return ncclRecv(data + 2, count, ncclInt, peer, comm, stream); }
  ncclResult_t exchange(std::size_t count = 2) const {
    ok(ncclGroupStart());
    ok(send(count));
    ok(receive(count));
    return ncclGroupEnd();
  }
  std::vector<int> contents() const { return download(data, 4, stream); }
};

struct pair_options {
  bool blocking = true;
  bool separate_processes = false;
  std::size_t buffered_bytes = 0;
  int processes_a_node = 0;
  std::chrono::milliseconds patience = 200ms;
};

/// Runs `body` on two ranks, connected by an exchange of nothing, and returns what each returned.
template <class Body>
auto on_pair(Body body, pair_options opts = {}) {
  sim::reset({.gpus = 2,
              .buffered_bytes = opts.buffered_bytes,
              .processes_a_node = opts.processes_a_node,
              .patience = opts.patience});
  const ncclUniqueId id = new_id();
  std::array<std::invoke_result_t<Body, rank_state>, 2> results{};
  std::latch connected(2);
  on_gpus(2, [&](int rank) {
    if (opts.separate_processes) sim::become_process(rank + 1);
    rank_state r{.rank = rank, .peer = 1 - rank, .stream = new_stream()};
    r.data = upload<int>({rank + 1, rank + 1, 0, 0}, r.stream);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = opts.blocking ? 1 : 0;
    const ncclResult_t started = ncclCommInitRankConfig(&r.comm, 2, id, rank, &config);
    ok(settle(started, r.comm));
    ok(settle(r.exchange(0), r.comm));
    ok(cudaStreamSynchronize(r.stream));
    connected.arrive_and_wait();
    results[rank] = body(r);
  });
  return results;
}

template <class T>
T all_reduce(T first, T second, ncclDataType_t type, ncclRedOp_t op) {
  return on_pair([&](rank_state r) {
    T* data = upload<T>({r.rank == 0 ? first : second}, r.stream);
    ok(ncclAllReduce(data, data, 1, type, op, r.comm, r.stream));
    return download(data, 1, r.stream)[0];
  })[1];
}

}  // namespace

TEST_CASE("a thread that finalizes two ranks must group the calls") {
  const bool grouped = GENERATE(false, true);
  const auto comms = on_pair([](const rank_state& r) { return r.comm; });
  if (grouped) ok(ncclGroupStart());
  ok(ncclCommFinalize(comms[0]));
  CHECK(ncclCommFinalize(comms[1]) == (grouped ? ncclSuccess : ncclInvalidUsage));
  if (grouped) ok(ncclGroupEnd());
  CHECK(broken_rules() == (grouped ? "" : "nccl usage"));
}

TEST_CASE("a grouped exchange moves the data") {
  const auto body = [](rank_state r) {
    ok(settle(r.exchange(), r.comm));
    std::vector<int> contents = r.contents();
    ok(settle(ncclCommFinalize(r.comm), r.comm));
    ok(ncclCommDestroy(r.comm));
    return contents;
  };
  const auto results = on_pair(body, {.blocking = GENERATE(false, true)});
  CHECK(results[0] == std::vector{1, 1, 2, 2});
  CHECK(results[1] == std::vector{2, 2, 1, 1});
  CHECK(sim::live().comms == 0);
  CHECK(broken_rules().empty());
}

TEST_CASE("ungrouped sends deadlock, even empty ones, and polling notices") {
  const std::size_t count = GENERATE(0, 2);
  const auto results = on_pair([count](rank_state r) {
    ok(r.send(count));
    ok(r.receive(count));
    cudaError_t state = cudaErrorNotReady;
    while (state == cudaErrorNotReady) state = cudaStreamQuery(r.stream);
    return state;
  });
  CHECK(results == std::array{cudaErrorLaunchTimeout, cudaErrorLaunchTimeout});
  CHECK(broken_rules() == "deadlock");
}

TEST_CASE("a rank that is busy for longer than the patience is no deadlock") {
  const auto body = [](rank_state r) {
    const auto end = std::chrono::steady_clock::now() + 600ms * r.rank;
    while (std::chrono::steady_clock::now() < end) continue;
    ok(r.exchange());
    return cudaStreamSynchronize(r.stream);
  };
  CHECK(on_pair(body, {.patience = 100ms}) == std::array{cudaSuccess, cudaSuccess});
}

TEST_CASE("counts and types must match") {
  SECTION("a corrupted count truncates") {
    const auto results = on_pair([](rank_state r) {
      if (r.rank == 0) sim::corrupt_send(1);
      ok(r.rank == 0 ? r.send() : r.receive());
      return r.contents();
    });
    CHECK(sim::send_corrupted());
    CHECK(results[1] == std::vector{2, 2, 1, 0});
  }
  SECTION("types of one size") {
    on_pair([](rank_state r) {
      return ncclAllReduce(r.data, r.data, 1, r.rank == 0 ? ncclInt : ncclFloat, ncclSum, r.comm, r.stream);
    });
  }
  CHECK(broken_rules() == "nccl mismatch");
}

TEST_CASE("an event recorded inside a group misses the group's work") {
  const bool inside = GENERATE(false, true);
  on_pair([inside](rank_state r) {
    ok(ncclGroupStart());
    ok(r.exchange());
    cudaEvent_t event = recorded(r.stream);
    ok(ncclGroupEnd());
    if (!inside) ok(cudaEventRecord(event, r.stream));
    cudaStream_t other = new_stream();
    ok(cudaStreamWaitEvent(other, event));
    return cudaMemsetAsync(r.data, 0, sizeof(int), other);
  });
  CHECK(broken_rules() == (inside ? "race" : ""));
}

TEST_CASE("an implicit synchronisation deadlocks with a waiting kernel of the same process") {
  const bool separate = GENERATE(false, true);
  const bool by_launch = GENERATE(false, true);
  std::latch posted(1);
  const auto body = [&](rank_state r) {
    if (r.rank == 0) {
      ok(r.send());
      posted.count_down();
      return cudaSuccess;
    }
    posted.wait();
    void* memory = nullptr;
    const cudaError_t result = by_launch ? launch_kernel({1, 32}, r.stream, idle{}) : cudaMalloc(&memory, 1);
    ok(r.receive());
    return result;
  };
  CHECK(on_pair(body, {.separate_processes = separate})[1] == (separate ? cudaSuccess : cudaErrorLaunchTimeout));
  CHECK(broken_rules() == (separate ? "" : "deadlock"));
}

TEST_CASE("the collectives place their results by rank") {
  const auto results = on_pair([](rank_state r) {
    int* out = device_array(4, r.stream);
    ok(ncclAllGather(r.data, out, 1, ncclInt, r.comm, r.stream));
    ok(ncclReduceScatter(out, out + 2, 1, ncclInt, ncclSum, r.comm, r.stream));
    ok(ncclBroadcast(r.rank == 1 ? out + 2 : nullptr, out + 3, 1, ncclInt, 1, r.comm, r.stream));
    ok(ncclReduce(out + 2, r.rank == 0 ? out : nullptr, 1, ncclInt, ncclSum, 0, r.comm, r.stream));
    return download(out, 4, r.stream);
  });
  CHECK(results[0] == std::vector{6, 2, 2, 4});
  CHECK(results[1] == std::vector{1, 2, 4, 4});
}

TEST_CASE("reductions drop NaN from minima and maxima, and round to their type") {
  CHECK(all_reduce(NAN, 2.0F, ncclFloat, ncclMax) == 2.0F);
  CHECK(all_reduce(2.0, std::nan(""), ncclDouble, ncclMin) == 2.0);
  CHECK(all_reduce<std::int8_t>(100, 100, ncclInt8, ncclSum) == -56);
  CHECK(all_reduce<std::int64_t>(3, 9, ncclInt64, ncclAvg) == 6);
  CHECK(all_reduce<std::uint16_t>(0x6800, 0x4200, ncclHalf, ncclSum) == 0x6802);       // 2048 + 3 = 2052
  CHECK(all_reduce<std::uint16_t>(0x7BFF, 0x7BFF, ncclHalf, ncclSum) == 0x7C00);       // infinity
  CHECK(all_reduce<std::uint16_t>(0x0001, 0x03FF, ncclHalf, ncclSum) == 0x0400);       // subnormals
  CHECK(all_reduce<std::uint16_t>(0x3FC0, 0xC000, ncclBfloat16, ncclProd) == 0xC040);  // 1.5 * -2
  CHECK(all_reduce<std::uint16_t>(0x7FC0, 0x3F80, ncclBfloat16, ncclMax) == 0x3F80);
  CHECK(all_reduce<std::uint8_t>(0x7E, 0x7E, ncclFloat8e4m3, ncclSum) == 0x7E);  // saturates at 448
}

TEST_CASE("a split orders its ranks by key") {
  const auto body = [](rank_state r) {
    ncclComm_t child = nullptr;
    ok(settle(ncclCommSplit(r.comm, 0, -r.rank, &child, nullptr), r.comm));
    int rank = -1;
    ok(ncclCommUserRank(child, &rank));
    return rank;
  };
  CHECK(on_pair(body, {.blocking = GENERATE(false, true)}) == std::array{1, 0});
}

TEST_CASE("a non-blocking call must be polled to success, and an abort ends it") {
  sim::reset();
  ncclComm_t comm = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  CHECK(ncclCommInitRankConfig(&comm, 2, new_id(), 0, &config) == ncclInProgress);
  CHECK(ncclSend(nullptr, 0, ncclInt, 1, comm, nullptr) == ncclInvalidArgument);
  CHECK(broken_rules() == "nccl usage");
  ok(ncclCommAbort(comm));
  CHECK(sim::live().comms == 0);
}

TEST_CASE("an asynchronous error hangs the stream until another thread aborts") {
  const auto results = on_pair([](rank_state r) {
    ncclResult_t state = ncclSuccess;
    if (r.rank == 1) return state;
    ok(r.exchange());
    sim::inject_nccl_error(0);
    ok(ncclCommGetAsyncError(r.comm, &state));
    if (cudaStreamQuery(r.stream) != cudaErrorNotReady) return ncclSuccess;
    const std::jthread watchdog([&r] {
      ok(ncclGroupStart());
      ok(ncclCommAbort(r.comm));
      ok(ncclGroupEnd());
    });
    ok(cudaStreamSynchronize(r.stream));
    return state;
  });
  CHECK(results[0] == ncclRemoteError);
  CHECK(broken_rules().empty());
}

TEST_CASE("ending a communicator waits for the other processes of its node") {
  const auto end = GENERATE(&ncclCommDestroy, &ncclCommAbort);
  const bool both = GENERATE(false, true);
  const int processes_a_node = GENERATE(1, 2);
  on_pair([&](rank_state r) { return both || r.rank == 0 ? end(r.comm) : ncclSuccess; },
          {.separate_processes = true, .processes_a_node = processes_a_node});
  CHECK(broken_rules() == (both || processes_a_node == 1 ? "" : "deadlock"));
}

TEST_CASE("a send that fits the buffer needs no receive, and outlives its sender") {
  std::latch sent(1);
  const auto body = [&](rank_state r) {
    if (r.rank == 1) sent.wait();
    ok(r.rank == 0 ? r.send() : r.receive());
    std::vector<int> contents = r.contents();
    ok(ncclCommAbort(r.comm));
    if (r.rank == 0) sent.count_down();
    return contents;
  };
  CHECK(on_pair(body, {.buffered_bytes = 8})[1] == std::vector{2, 2, 1, 1});
  CHECK(sim::most_nccl_peers() == 1);
  CHECK(broken_rules().empty());
}

TEST_CASE("misuse of a communicator is refused") {
  sim::reset({.gpus = 2, .patience = 50ms});
  ncclComm_t comm = nullptr;
  ok(ncclCommInitRank(&comm, 1, new_id(), 0));
  int* data = device_array(1, nullptr);
  int host = 0;
  CHECK(ncclSend(data, 1, ncclInt, 0, comm, nullptr) == ncclInvalidUsage);
  CHECK(ncclAllReduce(&host, data, 1, ncclInt, ncclSum, comm, nullptr) == ncclInvalidArgument);
  CHECK(broken_rules() == "nccl usage,wrong device");

  ok(ncclGroupStart());
  sim::fail_call(1);
  CHECK(ncclSend(data, 1, ncclInt, 0, comm, nullptr) == ncclSystemError);
  CHECK(ncclGroupEnd() == ncclSystemError);

  const ncclUniqueId id = new_id();
  std::array<ncclComm_t, 2> on_one_gpu{};
  ok(ncclGroupStart());
  ok(ncclCommInitRank(on_one_gpu.data(), 2, id, 0));
  ok(ncclCommInitRank(&on_one_gpu[1], 2, id, 1));
  CHECK(ncclGroupEnd() == ncclInvalidUsage);

  CHECK(ncclCommInitRank(&comm, 2, new_id(), 0) == ncclSystemError);
  CHECK(broken_rules() == "deadlock");
}
