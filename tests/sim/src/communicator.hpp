#pragma once

// NCCL's objects, and the frame around every NCCL call.

#include <nccl.h>

#include <optional>
#include <thread>

#include "machine.hpp"
#include "memory.hpp"

namespace sim::detail {

enum class transfer_kind { send, receive, all_reduce, reduce_scatter, all_gather, broadcast, reduce_to_root };

/// One rank's half of a send and receive, or its share of a collective.
struct transfer {
  const char* name = "";
  transfer_kind kind = transfer_kind::send;
  std::size_t count = 0;
  ncclDataType_t type = ncclInt8;
  ncclRedOp_t op = ncclSum;
  int peer = 0;  ///< or root
  region input{};
  region output{};
  bool done = false;

  bool is_collective() const { return kind != transfer_kind::send && kind != transfer_kind::receive; }
};

/// What one group asked of one communicator. It occupies a stream until all its transfers have met their partners.
struct nccl_kernel {
  std::shared_ptr<communicator> comm;
  std::vector<std::shared_ptr<stream>> streams;
  std::vector<transfer> transfers;
  const operation* running_as = nullptr;
  bool captured = false;
  bool counts_group = false;  ///< it is its group's first on its GPU
};

struct split_round;

/// A send that has completed before its receive began.
struct parcel {
  transfer sent;
  bool captured = false;
  std::vector<std::byte> bytes;
};

/// What the ranks of a communicator share.
struct clique {
  explicit clique(int ranks) : members(ranks), running(ranks) {}
  int size() const { return static_cast<int>(members.size()); }

  std::vector<std::optional<context>> members;
  std::vector<nccl_kernel*> running;
  std::set<std::tuple<transfer_kind, int, int>> connections;   ///< kind, rank, peer
  std::map<std::pair<int, int>, std::deque<parcel>> buffered;  ///< by sender and receiver
  std::map<int, std::shared_ptr<split_round>> splits;
  std::set<int> ending;                       ///< ranks that have called ncclCommDestroy or ncclCommAbort
  std::set<std::thread::id> lone_finalizers;  ///< threads that have finalised a rank outside a group
};

/// The host's part of a call: a blocking communicator waits for it, a non-blocking one is polled.
struct job {
  std::function<bool()> ready;
  std::function<ncclResult_t()> finish;
};
using job_list = std::vector<job>;

struct communicator {
  std::shared_ptr<clique> peers;
  int rank = 0;
  context where;
  bool blocking = true;
  bool aborted = false;
  bool finalized = false;
  int splits = 0;
  ncclResult_t async_error = ncclSuccess;
  std::shared_ptr<job_list> in_progress;  ///< shared by the communicators of one group
  work_set last_kernel;
  int graphs = 0;  ///< references from graphs that have captured it
};

/// The calling thread's open group. A call outside any group is a group of one.
struct call_group {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<std::shared_ptr<communicator>> comms;
  std::vector<std::shared_ptr<nccl_kernel>> kernels;
  job_list jobs;
  std::vector<std::shared_ptr<communicator>> aborted;
};

call_group& open_group();
/// Submits the group, unless a caller's ncclGroupStart is still open.
ncclResult_t submit_group();
/// Polls a non-blocking communicator's call in progress.
ncclResult_t poll_communicator(communicator& comm);

std::shared_ptr<communicator> find_communicator(ncclComm_t handle);
/// The same for a communicator that must be free for a new call.
std::shared_ptr<communicator> ready_communicator(ncclComm_t handle);
/// NCCL frees a communicator only once every graph that captured it is gone.
void outlive_graphs(const communicator& comm);
/// And only once the ranks in its node's other processes have begun to end theirs.
void outwait_node(const communicator& comm);
void reset_nccl();

/// The job that connects the kernel's peers and then enqueues it.
job launch_job(const std::shared_ptr<nccl_kernel>& kernel);
progress advance(nccl_kernel& kernel, const operation& op);

std::size_t size_of(ncclDataType_t type);
/// Combines `count` elements of each input into `output`.
void reduce(std::byte* output, const std::vector<const std::byte*>& inputs, std::size_t count, ncclDataType_t type,
            ncclRedOp_t op);

/// Runs the body of an NCCL function, with counting and fault injection.
ncclResult_t nccl_call(const char* name, const std::function<ncclResult_t()>& body, on_failure mode = on_failure::skip);

}  // namespace sim::detail
