// Creating, splitting and ending communicators.

#include <cstring>

#include "communicator.hpp"
#include "scheduler.hpp"

namespace sim::detail {

struct split_round {
  std::set<std::tuple<int, int, int>> entries;  ///< colour, key, rank in the parent
  std::map<int, std::shared_ptr<clique>> children;
};

namespace {

/// By unique id. Null until the first rank gives the size.
std::map<std::uint64_t, std::shared_ptr<clique>>& cliques() {
  static auto* const instance = new std::map<std::uint64_t, std::shared_ptr<clique>>;
  return *instance;
}

bool is_blocking(const ncclConfig_t* config, bool otherwise) {
  if (config == nullptr) return otherwise;
  constexpr ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  require(config->magic == initial.magic, ncclInvalidArgument, "nccl usage", "use NCCL_CONFIG_INITIALIZER");
  return config->blocking == NCCL_CONFIG_UNDEF_INT ? otherwise : config->blocking != 0;
}

std::shared_ptr<communicator> join(const std::shared_ptr<clique>& peers, int rank, context where, bool blocking) {
  auto comm = std::make_shared<communicator>();
  comm->peers = peers;
  comm->rank = rank;
  comm->where = where;
  comm->blocking = blocking;
  peers->members[rank] = where;
  return comm;
}

ncclResult_t submit(const std::shared_ptr<communicator>& comm, job work) {
  open_group().comms.push_back(comm);
  open_group().jobs.push_back(std::move(work));
  return submit_group();
}

ncclResult_t init_rank(ncclComm_t* handle, int ranks, const ncclUniqueId& id, int rank, const ncclConfig_t* config) {
  *handle = nullptr;
  expect(valid_gpu(current().gpu), cudaErrorNoDevice);
  const bool blocking = is_blocking(config, true);
  std::uint64_t key = 0;
  std::memcpy(&key, id.internal, sizeof key);
  require(cliques().contains(key), ncclInvalidArgument, "nccl usage", "the id is not from ncclGetUniqueId");
  require(rank >= 0 && rank < ranks, ncclInvalidArgument, "nccl usage", "the rank is out of range");
  auto& shared = cliques()[key];
  if (!shared) shared = std::make_shared<clique>(ranks);
  const auto peers = shared;
  require(peers->size() == ranks && !peers->members[rank], ncclInvalidUsage, "nccl usage",
          "the ranks disagree on the size, or two have one number");

  const auto comm = join(peers, rank, current(), blocking);
  *handle = the_machine().comms.add(comm);
  const auto all_joined = [peers] {
    return std::ranges::all_of(peers->members, [](const auto& member) { return member.has_value(); });
  };
  // Separate processes stand for separate host ids, with which NCCL accepts two ranks on one GPU.
  const auto refuse_duplicates = [peers] {
    const auto twice = [&](const auto& member) { return std::ranges::count(peers->members, member) > 1; };
    return std::ranges::any_of(peers->members, twice) ? ncclInvalidUsage : ncclSuccess;
  };
  const ncclResult_t result = submit(comm, {all_joined, refuse_duplicates});
  if (result != ncclSuccess && result != ncclInProgress) the_machine().comms.erase(std::exchange(*handle, nullptr));
  return result;
}

ncclComm_t create_child(split_round& round, int color, int parent_rank, context where, bool blocking) {
  int rank = 0;
  int size = 0;
  for (const auto& [other_color, key, other_rank] : round.entries) {
    if (other_color != color) continue;
    if (other_rank == parent_rank) rank = size;
    ++size;
  }
  auto& peers = round.children[color];
  if (!peers) peers = std::make_shared<clique>(size);
  return the_machine().comms.add(join(peers, rank, where, blocking));
}

ncclResult_t read_property(const char* name, ncclComm_t handle, int* value, int (*get)(const communicator&)) {
  return nccl_call(name, [&] {
    *value = get(*ready_communicator(handle));
    return ncclSuccess;
  });
}

}  // namespace

std::shared_ptr<communicator> find_communicator(ncclComm_t handle) {
  auto comm = the_machine().comms.find(handle);
  require(comm != nullptr, ncclInvalidArgument, "invalid handle", "the communicator is null, aborted or destroyed");
  require(comm->where.process == current().process, ncclInvalidArgument, "invalid handle",
          "the communicator belongs to another process");
  return comm;
}

std::shared_ptr<communicator> ready_communicator(ncclComm_t handle) {
  auto comm = find_communicator(handle);
  if (comm->async_error != ncclSuccess) throw refusal(comm->async_error);
  require(!comm->in_progress, ncclInvalidArgument, "nccl usage", "the previous call has not been polled to success");
  return comm;
}

void outlive_graphs(const communicator& comm) {
  expect(block_until([&] { return comm.graphs == 0; }), cudaErrorLaunchTimeout);
}

void outwait_node(const communicator& comm) {
  const clique& peers = *comm.peers;
  const auto is_free = [&] {
    bool held = false;
    for (int rank = 0; rank < peers.size(); ++rank) {
      const std::optional<context>& member = peers.members[rank];
      if (!member) return true;  // Nobody has connected yet.
      held |= member->process != comm.where.process && node_of(member->process) == node_of(comm.where.process) &&
              !peers.ending.contains(rank);
    }
    return !held;
  };
  expect(block_until(is_free), cudaErrorLaunchTimeout);
}

void reset_nccl() {
  for (const auto& [handle, comm] : the_machine().comms) comm->in_progress = nullptr;
  cliques().clear();
  open_group() = {};
}

}  // namespace sim::detail

using namespace sim::detail;

ncclResult_t ncclGetVersion(int* version) {
  const machine_lock lock;
  *version = the_machine().opts.nccl_version;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return nccl_call(__func__, [&] {
    static std::uint64_t last = 0;
    cliques()[++last] = nullptr;
    *uniqueId = {};
    std::memcpy(uniqueId->internal, &last, sizeof last);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return nccl_call(__func__, [&] { return init_rank(comm, nranks, commId, rank, nullptr); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config) {
  return nccl_call(__func__, [&] { return init_rank(comm, nranks, commId, rank, config); });
}

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  ncclUniqueId id;
  if (const ncclResult_t result = ncclGetUniqueId(&id); result != ncclSuccess) return result;
  const int callers_gpu = current().gpu;
  ncclGroupStart();
  for (int rank = 0; rank < ndev; ++rank) {
    current().gpu = devlist == nullptr ? rank : devlist[rank];
    ncclCommInitRank(comm + rank, ndev, id, rank);
  }
  current().gpu = callers_gpu;
  return ncclGroupEnd();
}

// On a non-blocking parent, `*newcomm` stays null until the parent has been polled to success.
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config) {
  return nccl_call(__func__, [&] {
    *newcomm = nullptr;
    const auto parent = ready_communicator(comm);
    const bool blocking = is_blocking(config, parent->blocking);
    auto& round = parent->peers->splits[parent->splits++];
    if (!round) round = std::make_shared<split_round>();
    round->entries.emplace(color, key, parent->rank);
    const auto all_called = [round, size = parent->peers->size()] { return std::ssize(round->entries) == size; };
    const auto create = [=, rank = parent->rank, where = parent->where] {
      if (color != NCCL_SPLIT_NOCOLOR) *newcomm = create_child(*round, color, rank, where, blocking);
      return ncclSuccess;
    };
    return submit(parent, {all_called, create});
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return nccl_call(__func__, [&] {
    *asyncError = poll_communicator(*find_communicator(comm));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto body = [&] {
    if (comm == nullptr) return ncclSuccess;
    const auto ended = find_communicator(comm);
    ended->aborted = true;
    ended->peers->ending.insert(ended->rank);
    ended->in_progress = nullptr;
    the_machine().comms.erase(comm);
    open_group().aborted.push_back(ended);
    changed();
    return submit_group();
  };
  return nccl_call(__func__, body, on_failure::still_run);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    const auto ending = ready_communicator(comm);
    require(!std::exchange(ending->finalized, true), ncclInvalidArgument, "nccl usage", "finalized twice");
    require(open_group().depth > 0 || ending->peers->lone_finalizers.insert(std::this_thread::get_id()).second,
            ncclInvalidUsage, "nccl usage", "a thread that finalizes several ranks must group the calls");
    const auto flushed = [work = ending->last_kernel] { return the_machine().finished.contains(work); };
    return submit(ending, {flushed, [] { return ncclSuccess; }});
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const auto body = [&] {
    if (comm == nullptr) return ncclSuccess;
    const auto ended = ready_communicator(comm);
    the_machine().comms.erase(comm);
    ended->peers->ending.insert(ended->rank);
    changed();
    outlive_graphs(*ended);
    drain(process_work(ended->where.gpu));
    outwait_node(*ended);
    return ncclSuccess;
  };
  return nccl_call(__func__, body, on_failure::still_run);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return read_property(__func__, comm, count, [](const communicator& c) { return c.peers->size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return read_property(__func__, comm, rank, [](const communicator& c) { return c.rank; });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return read_property(__func__, comm, device, [](const communicator& c) { return c.where.gpu; });
}
