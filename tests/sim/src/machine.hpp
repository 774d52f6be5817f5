#pragma once

// The state of the simulated machine, and the frame around every API call. One mutex guards all of it.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <sim/control.hpp>

namespace sim::detail {

inline constexpr int max_gpus = 64;
inline constexpr int max_block_threads = 1024;
inline constexpr std::array<unsigned, 3> max_block_extents{1024, 1024, 64};
inline constexpr std::array<unsigned, 3> max_grid_extents{0x7FFF'FFFF, 65535, 65535};
inline constexpr std::size_t max_shared_bytes = std::size_t{48} << 10;
// As on an A100, but for the number of multiprocessors.
inline constexpr std::size_t max_opted_shared_bytes = std::size_t{163} << 10;
inline constexpr std::size_t reserved_shared_bytes = std::size_t{1} << 10;
inline constexpr int multiprocessors = 2;
inline constexpr int blocks_a_multiprocessor = 32;
inline constexpr int threads_a_multiprocessor = 2048;
inline constexpr std::size_t gpu_memory_bytes = std::size_t{8} << 30;
/// NaN as any float, and -1 or the maximum as any integer.
inline constexpr int poison = 0xFF;

/// A set of work, as a vector clock: how many of each stream's operations it holds. An event is nothing more.
class work_set {
 public:
  std::uint64_t operator[](std::size_t slot) const { return slot < counts_.size() ? counts_[slot] : 0; }

  void add(std::size_t slot, std::uint64_t count) {
    if (slot >= counts_.size()) counts_.resize(slot + 1);
    counts_[slot] = std::max(counts_[slot], count);
  }
  void add(const work_set& other) {
    for (std::size_t slot = other.counts_.size(); slot-- > 0;) add(slot, other.counts_[slot]);
  }
  bool contains(const work_set& other) const {
    for (std::size_t slot = 0; slot < other.counts_.size(); ++slot) {
      if ((*this)[slot] < other.counts_[slot]) return false;
    }
    return true;
  }

 private:
  std::vector<std::uint64_t> counts_;
};

/// One GPU, as one process sees it.
struct context {
  int process = 0;
  int gpu = 0;
  friend bool operator==(const context&, const context&) = default;
};

enum class progress { none, some, done };

struct operation_id {
  const char* name;
  context where;
  std::size_t slot;      ///< of its stream
  std::uint64_t number;  ///< within its stream, from 1
};

struct operation : operation_id {
  bool follows(const operation_id& past) const { return past.slot == slot || after[past.slot] >= past.number; }

  work_set after;
  std::function<progress(const operation&)> run;
  std::uint64_t transfer = 0;  ///< counts the machine's transfers between devices from 1; zero for other work
};

struct capture;

struct stream {
  context where;
  std::size_t slot = 0;
  bool is_null = false;
  bool blocking = false;  ///< ordered against the null stream
  std::uint64_t priority = 0;
  work_set contents;  ///< everything that the next operation will follow
  std::deque<operation> queue;
  std::shared_ptr<capture> capturing;
  std::size_t lane = 0;  ///< in that capture
  work_set captured;     ///< the nodes that the next one will follow
};

struct event {
  context where;
  cudaStream_t recorded_on = nullptr;
  std::shared_ptr<capture> captured_in;
  work_set contents;  ///< nodes, if it was captured
  bool timed = false;
  std::chrono::steady_clock::time_point recorded_at;
};

struct pool {
  context where;
  std::set<int> peers;
  std::uint64_t kept_bytes = 0;  ///< its release threshold
  std::size_t used_bytes = 0;    ///< until their frees have run
  std::size_t peak_bytes = 0;    ///< since it was last trimmed

  std::size_t idle_bytes() const {
    return std::max(used_bytes, std::min<std::size_t>(peak_bytes, kept_bytes)) - used_bytes;
  }
};

struct allocation;
struct communicator;
struct graph;
struct graph_instance;
struct user_object;

/// Maps opaque handles to objects. No handle is used twice, so a stale one is always noticed.
template <class Handle, class T>
class registry {
 public:
  Handle add(std::shared_ptr<T> object) {
    static std::uintptr_t last = 0x1000;
    auto handle = reinterpret_cast<Handle>(last += 16);  // NOLINT(performance-no-int-to-ptr)
    objects_.emplace(handle, std::move(object));
    return handle;
  }
  std::shared_ptr<T> find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }
  void erase(Handle handle) { objects_.erase(handle); }
  int size() const { return static_cast<int>(objects_.size()); }
  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }

 private:
  std::map<Handle, std::shared_ptr<T>> objects_;
};

/// Fires on the n-th `tick`.
struct trigger {
  std::int64_t remaining = 0;
  bool fired = false;
  bool tick() {
    if (remaining <= 0) return false;
    fired = --remaining == 0;
    return fired;
  }
};

struct machine {
  options opts;
  bool stands_alone = false;  ///< no test has taken charge with a reset
  std::mt19937_64 random{0};
  std::vector<std::string> violations;
  /// Set by a faulting kernel or a deadlock, and returned by every later query or wait on that GPU.
  std::array<cudaError_t, max_gpus> sticky_errors{};

  std::vector<std::shared_ptr<stream>> slots;
  work_set finished;
  work_set observed;  ///< what some host thread has been told is finished
  std::size_t queued = 0;
  std::int64_t deadlocks = 0;

  registry<cudaStream_t, stream> streams;
  registry<cudaEvent_t, event> events;
  registry<cudaMemPool_t, pool> pools;
  registry<ncclComm_t, communicator> comms;
  registry<cudaGraph_t, graph> graphs;
  registry<cudaGraphExec_t, graph_instance> instances;
  registry<cudaUserObject_t, user_object> user_objects;
  std::map<std::pair<std::thread::id, int>, std::shared_ptr<stream>> per_thread_streams;  ///< by thread and GPU
  std::map<std::pair<int, int>, cudaMemPool_t> default_pools;                             ///< by process and GPU
  int allocations = 0;
  std::multiset<int> allocating;  ///< the process of each thread that waits in a call such as cudaMalloc
  std::set<std::tuple<int, int, int>> enabled_peers;  ///< process, GPU, the GPU whose memory it may touch

  /// A kernel or a variable, a process and a GPU.
  using placement = std::tuple<const void*, int, int>;
  std::set<placement> loaded_kernels;
  std::map<placement, std::size_t> opted_shared_bytes;
  std::map<placement, std::shared_ptr<allocation>> variables;
  std::vector<operation_id> launches;

  std::array<costs, max_gpus> counted{};
  std::vector<operation_id> readbacks;  ///< finished, with no host thread told yet

  std::map<std::string_view, std::int64_t> calls;
  std::int64_t device_to_host_copies = 0;
  std::int64_t prioritized_instances = 0;
  int most_nccl_peers = 0;
  std::uint64_t transfers = 0;
  std::array<std::int64_t, max_gpus> finished_transfers{};
  std::function<bool(const event_wait&)> drop_wait;
  std::function<bool(int)> hold_launch;
  trigger failure, corrupted_send;
  std::string failure_filter, failed_call;
};

machine& the_machine();

/// The calling thread's process and current GPU.
context& current();
cudaError_t& last_cuda_error();

void violation(std::string_view kind, const std::string& details);
bool one_in(std::uint64_t n);
bool valid_gpu(int gpu);
int node_of(int process);
std::string describe(const operation_id& op);
/// The operation has written to memory that the host can read.
void note_readback(const operation_id& op);

/// Holds the machine's mutex. It nests, since a page fault can arrive inside a call.
class machine_lock {
 public:
  machine_lock();
  machine_lock(const machine_lock&) = delete;
  machine_lock& operator=(const machine_lock&) = delete;
  ~machine_lock();
};

/// Notes that something happened which a waiting thread may care about.
void changed();
std::uint64_t change_count();
/// Releases the mutex until another thread changes something, or for `limit`.
void sleep_until_changed(std::chrono::microseconds limit);

/// Ends an API call early with an error code.
template <class Error>
struct refusal : std::exception {
  explicit refusal(Error code) : error(code) {}
  Error error;
};

/// The API call that this thread is in.
const char* call_name();
/// Counts the call, and says whether it is to fail.
bool begin_call(const char* name);

/// Ends the call with `error`, and records a violation, unless the caller kept the rule.
template <class Error>
void require(bool rule_kept, Error error, std::string_view kind, std::string_view details) {
  if (rule_kept) return;
  violation(kind, std::string(call_name()) + ": " + std::string(details));
  throw refusal(error);
}

/// Ends the call with `error`, without a violation: a program may probe for these.
inline void expect(bool condition, cudaError_t error) {
  if (!condition) throw refusal(error);
}

/// Whether a call that is made to fail still has its effect. Nobody could recover from a release that did not release.
enum class on_failure { skip, still_run };

template <class Body>
cudaError_t cuda_call(const char* name, Body body, on_failure mode = on_failure::skip) {
  const machine_lock lock;
  const bool fail = begin_call(name);
  cudaError_t result = fail ? cudaErrorUnknown : cudaSuccess;
  try {
    if (!fail || mode == on_failure::still_run) body();
  } catch (const refusal<cudaError_t>& refused) {
    result = refused.error;
  }
  if (result != cudaSuccess && result != cudaErrorNotReady) last_cuda_error() = result;
  return result;
}

/// The object behind a CUDA handle, which must be live and belong to the caller's process.
template <class Handle, class T>
std::shared_ptr<T> lookup(const registry<Handle, T>& objects, Handle handle) {
  auto object = objects.find(handle);
  require(object != nullptr, cudaErrorInvalidResourceHandle, "invalid handle", "destroyed, or never created");
  require(object->where.process == current().process, cudaErrorInvalidResourceHandle, "invalid handle",
          "it belongs to another process");
  return object;
}

template <class Handle, class T>
cudaError_t destroy(const char* name, registry<Handle, T>& objects, Handle handle) {
  const auto body = [&] {
    lookup(objects, handle);
    objects.erase(handle);
    changed();
  };
  return cuda_call(name, body, on_failure::still_run);
}

}  // namespace sim::detail
