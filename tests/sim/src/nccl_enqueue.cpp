// The host's side of sends, receives and collectives: checks, connection and enqueueing.

#include "capture.hpp"
#include "communicator.hpp"
#include "scheduler.hpp"

namespace sim::detail {
namespace {

region device_buffer(const void* address, std::size_t bytes, const communicator& comm) {
  region range = find_region(address, bytes);
  require(bytes == 0 || (range.owner && (!range.on_device() || range.owner->where == comm.where)), ncclInvalidArgument,
          "wrong device", "a buffer is not on the communicator's GPU");
  return range;
}

void set_buffers(transfer& t, const void* input, void* output, const communicator& comm) {
  using enum transfer_kind;
  const std::size_t bytes = t.count * size_of(t.type);
  const auto ranks = static_cast<std::size_t>(comm.peers->size());
  const bool reads = t.kind != receive && (t.kind != broadcast || t.peer == comm.rank);
  if (reads) t.input = device_buffer(input, t.kind == reduce_scatter ? bytes * ranks : bytes, comm);
  const bool writes = t.kind != send && (t.kind != reduce_to_root || t.peer == comm.rank);
  if (writes) t.output = device_buffer(output, t.kind == all_gather ? bytes * ranks : bytes, comm);
  if (!t.input.owner || t.input.owner != t.output.owner) return;

  const std::byte* in = t.input.address;
  const std::byte* out = t.output.address;
  const std::size_t own_part = bytes * static_cast<std::size_t>(comm.rank);
  const bool in_place = in + (t.kind == reduce_scatter ? own_part : 0) == out + (t.kind == all_gather ? own_part : 0);
  require(in_place || in + t.input.bytes <= out || out + t.output.bytes <= in, ncclInvalidArgument, "nccl usage",
          "the buffers overlap without being in place");
}

ncclResult_t post(transfer t, const void* input, void* output, ncclComm_t handle, cudaStream_t stream_handle) {
  return nccl_call(t.name, [&] {
    const auto comm = ready_communicator(handle);
    require(!comm->finalized, ncclInvalidUsage, "nccl usage", "the communicator has been finalized");
    require(t.type < ncclNumTypes && t.op < ncclNumOps && t.peer >= 0 && t.peer < comm->peers->size(),
            ncclInvalidArgument, "nccl usage", "the type, operator, peer or root is out of range");
    const auto s = find_stream(stream_handle);
    require(s->where == comm->where, ncclUnhandledCudaError, "wrong device",
            "the stream is not on the communicator's GPU");
    set_buffers(t, input, output, *comm);
    if (t.kind == transfer_kind::send && the_machine().corrupted_send.tick()) t.count = t.count == 0 ? 1 : t.count - 1;
    if (t.is_collective() && t.count == 0) return ncclSuccess;

    call_group& group = open_group();
    auto kernel = std::ranges::find(group.kernels, comm, &nccl_kernel::comm);
    if (kernel == group.kernels.end()) {
      const bool first_here =
          std::ranges::none_of(group.kernels, [&](const auto& k) { return k->comm->where == comm->where; });
      kernel = group.kernels.insert(kernel, std::make_shared<nccl_kernel>());
      (*kernel)->counts_group = first_here;
      (*kernel)->comm = comm;
      group.comms.push_back(comm);
    }
    (*kernel)->streams.push_back(s);
    (*kernel)->transfers.push_back(t);
    return submit_group();
  });
}

/// The connection that a transfer of `rank` opens. All collectives share one.
std::tuple<transfer_kind, int, int> connection(const transfer& t, int rank) {
  if (t.is_collective()) return {transfer_kind::all_reduce, rank, 0};
  return {t.kind, rank, t.peer};
}

bool connected(const transfer& t, const communicator& comm) {
  const auto& opened = comm.peers->connections;
  if (!t.is_collective()) {
    const auto other_half = t.kind == transfer_kind::send ? transfer_kind::receive : transfer_kind::send;
    return opened.contains({other_half, t.peer, comm.rank});
  }
  for (int rank = 0; rank < comm.peers->size(); ++rank) {
    if (!opened.contains(connection(t, rank))) return false;
  }
  return true;
}

// The kernel follows the communicator's previous one.
void enqueue_on(stream& first, const std::shared_ptr<nccl_kernel>& kernel) {
  first.contents.add(kernel->comm->last_kernel);
  const std::int64_t deadlocks = the_machine().deadlocks;
  const auto run = [kernel, deadlocks](const operation& op) {
    const bool abandoned = kernel->comm->aborted || deadlocks != the_machine().deadlocks;
    // Later kernels still run, on whatever an aborted transfer left.
    for (const transfer& t : kernel->transfers) {
      if (abandoned && !t.done) make_defined(t.output);
    }
    const progress made = abandoned ? progress::done : advance(*kernel, op);
    if (made == progress::done) kernel->comm->peers->running[kernel->comm->rank] = nullptr;
    return made;
  };
  enqueue(first, kernel->transfers.front().name, run, true);
  kernel->comm->last_kernel = first.contents;
  if (kernel->counts_group) ++the_machine().counted[first.where.gpu].nccl_groups;
}

void capture_kernel(stream& s, const std::shared_ptr<nccl_kernel>& kernel) {
  kernel->captured = true;
  add_node(s, [kernel](stream& lane) { enqueue_on(lane, std::make_shared<nccl_kernel>(*kernel)); });
  ++kernel->comm->graphs;
  s.capturing->recorded.lock()->retained.emplace_back(nullptr, [comm = kernel->comm](const void* /*nothing*/) {
    --comm->graphs;
    changed();
  });
}

// The kernel joins all the streams that the group named.
void enqueue_kernel(const std::shared_ptr<nccl_kernel>& kernel) {
  const auto streams = std::exchange(kernel->streams, {});
  stream& first = *streams.front();
  for (const auto& s : streams) {
    require(s.get() == &first || (!s->capturing && !first.capturing), ncclInvalidUsage, "nccl usage",
            "a captured group must keep to one stream");
  }
  if (first.capturing) return capture_kernel(first, kernel);
  for (const auto& s : streams) first.contents.add(stream_contents(*s));
  enqueue_on(first, kernel);
  for (const auto& s : streams) s->contents.add(first.contents);
}

}  // namespace

job launch_job(const std::shared_ptr<nccl_kernel>& kernel) {
  const communicator& comm = *kernel->comm;
  int unmatched_self_sends = 0;
  for (const transfer& t : kernel->transfers) {
    comm.peers->connections.insert(connection(t, comm.rank));
    if (!t.is_collective() && t.peer == comm.rank) unmatched_self_sends += t.kind == transfer_kind::send ? 1 : -1;
  }
  const auto first_of = [&](int rank) { return comm.peers->connections.lower_bound({transfer_kind::send, rank, 0}); };
  int& most = the_machine().most_nccl_peers;
  most = std::max(most, static_cast<int>(std::distance(first_of(comm.rank), first_of(comm.rank + 1))));
  require(unmatched_self_sends == 0, ncclInvalidUsage, "nccl usage",
          "a send to self needs its receive in the same group");
  const auto ready = [kernel] {
    return may_launch(kernel->comm->where) &&
           std::ranges::all_of(kernel->transfers, [&](const transfer& t) { return connected(t, *kernel->comm); });
  };
  const auto finish = [kernel] {
    enqueue_kernel(kernel);
    return ncclSuccess;
  };
  return {ready, finish};
}

}  // namespace sim::detail

using sim::detail::post;
using enum sim::detail::transfer_kind;

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return post({__func__, send, count, datatype, ncclSum, peer}, sendbuff, nullptr, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return post({__func__, receive, count, datatype, ncclSum, peer}, nullptr, recvbuff, comm, stream);
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return post({__func__, all_reduce, count, datatype, op}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return post({__func__, reduce_to_root, count, datatype, op, root}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount, ncclDataType_t datatype,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return post({__func__, reduce_scatter, recvcount, datatype, op}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return post({__func__, all_gather, sendcount, datatype}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return post({__func__, broadcast, count, datatype, ncclSum, root}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return post({__func__, broadcast, count, datatype, ncclSum, root}, buff, buff, comm, stream);
}
