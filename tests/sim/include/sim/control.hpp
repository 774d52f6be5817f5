#pragma once

// What a test can ask of, and do to, the simulated machine. Every function is thread-safe. Each `n` counts from 1,
// starting now and over all threads; 0 disarms.

#include <nccl.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sim {

struct options {
  int gpus = 8;  ///< 0 to 64
  std::uint64_t seed = 0;
  bool peer_access = true;
  /// What `cudaGetDeviceCount` fails with, on a machine whose GPUs cannot be used.
  cudaError_t device_count_error = cudaSuccess;
  int driver_version = CUDART_VERSION;  ///< zero without a driver
  int nccl_version = NCCL_VERSION_CODE;
  /// An `ncclSend` of at most so many bytes need not wait for its receive, as on real links. Zero for none.
  std::size_t buffered_bytes = 0;
  /// Processes 1 to n share a node and its host name, and so on. Zero puts all on one.
  int processes_a_node = 0;
  /// Transfers between devices run only when nothing else can, and oldest first.
  bool lazy_transfers = false;
  /// How long every thread must be waiting or asleep before that counts as a deadlock.
  std::chrono::milliseconds patience{1000};
};

/// Starts a fresh machine: pending work is dropped and every handle and pointer becomes invalid. No other thread may
/// be inside a CUDA or NCCL call. Until the first reset, a broken rule is printed and ends the program.
void reset(const options& opts = {});

/// Changes the schedule from here on, and keeps everything else.
void reseed(std::uint64_t seed);

/// The rules broken so far, each as "kind: details". Runs all the work that can run first.
std::vector<std::string> violations();
void clear_violations();

struct resources {
  int allocations = 0;
  int streams = 0;
  int events = 0;
  int pools = 0;
  int comms = 0;
  int graphs = 0;  ///< with their instances and user objects
  friend bool operator==(const resources&, const resources&) = default;
};

/// What has been created and not yet handed to a call that releases it.
resources live();

/// What predicts the time that work takes.
struct costs {
  std::int64_t launches = 0;  ///< kernels and memsets
  std::int64_t nccl_groups = 0;
  /// Waits and polls that first told the host of a finished copy, or kernel, that wrote to host memory.
  std::int64_t host_waits = 0;
  /// For each kernel, the distinct 32-byte sectors of device memory that it read, plus those that it wrote.
  std::int64_t bytes = 0;
  /// The sectors of device memory that each warp-wide access touched, summed.
  std::int64_t sectors = 0;
  /// The most atomic updates that any one word of device memory took.
  std::int64_t same_address_atomics = 0;
  /// Atomic additions of floating-point numbers, whose order decides the bits of their sum.
  std::int64_t float_atomics = 0;
  std::int64_t copies = 0;  ///< calls such as cudaMemcpyAsync
  /// The device memory that copies and memsets read, plus what they wrote.
  std::int64_t copied_bytes = 0;
};

/// The costs of `gpu` since the reset, or since `reset_counts`. These three run all the work that can run first.
costs counts(int gpu);
/// Each cost on the GPU where it is highest.
costs counts();
void reset_counts();

/// Calls since the reset. The functions that only describe errors are neither counted nor made to fail.
std::int64_t calls();
std::int64_t calls(std::string_view name);
std::map<std::string_view, std::int64_t> calls_by_name();
std::int64_t device_to_host_copies();
/// The graphs that were instantiated so that their kernels keep their streams' priorities.
std::int64_t prioritized_instances();

/// The most peers that one rank of a communicator has connected to, in order to send, since the reset.
int most_nccl_peers();

/// The NCCL kernels and device-to-device copies that have finished on `gpu` since the reset.
std::int64_t finished_transfers(int gpu);

/// Enqueues work that stays pending until `done` returns true. It is first asked when its turn on the stream comes, and
/// may call the functions here that only count.
void enqueue_until(cudaStream_t stream, std::function<bool()> done);

/// Makes the n-th call fail, or the n-th call of that name. A call that releases a resource still releases it.
void fail_call(std::int64_t n, std::string_view name = {});
/// The call that the last `fail_call` hit; empty until then.
std::string failed_call();

/// Gives every communicator on `gpu` an asynchronous error. Their work hangs until they are aborted.
void inject_nccl_error(int gpu, ncclResult_t error = ncclRemoteError);

/// A call of `cudaStreamWaitEvent`.
struct event_wait {
  cudaStream_t stream;
  cudaStream_t recorded_on;
  bool adds_order;  ///< false if the stream already follows the event, or the host has seen it finish
};

/// Ignores every wait for which `drop` returns true. One thread calls it at a time. An empty function disarms.
void drop_waits(std::function<bool(const event_wait&)> drop);

/// Keeps a thread from launching an NCCL kernel or a graph for as long as `held` is true of its GPU, as if the thread
/// had lost its core. An empty function disarms.
void hold_launches(std::function<bool(int gpu)> held);

/// Makes the n-th `ncclSend` post a count that is off by one.
void corrupt_send(std::int64_t n);
bool send_corrupted();

/// Moves the calling thread, and the threads that it starts from now on, to process `id`. Threads begin in process 0.
void become_process(int id);

}  // namespace sim
