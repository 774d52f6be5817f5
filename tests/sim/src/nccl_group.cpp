// Groups, non-blocking calls and errors.

#include "communicator.hpp"
#include "scheduler.hpp"

namespace sim::detail {
namespace {

thread_local std::string last_error;

bool all_ready(const job_list& jobs) {
  return std::ranges::all_of(jobs, [](const job& j) { return j.ready(); });
}

ncclResult_t finish_all(job_list& jobs) {
  ncclResult_t result = ncclSuccess;
  for (const job& j : std::exchange(jobs, {})) {
    if (result == ncclSuccess) result = j.finish();
  }
  changed();
  return result;
}

ncclResult_t failure_of(const call_group& group) {
  for (const auto& comm : group.comms) {
    if (comm->aborted) return ncclInternalError;
    if (comm->async_error != ncclSuccess) return comm->async_error;
  }
  return ncclSuccess;
}

ncclResult_t note_result(const char* name, ncclResult_t result) {
  if (result != ncclSuccess && result != ncclInProgress) last_error = std::string(name) + " failed in the simulator";
  return result;
}

}  // namespace

call_group& open_group() {
  thread_local call_group group;
  return group;
}

ncclResult_t submit_group() {
  if (open_group().depth > 0) return ncclSuccess;
  call_group group = std::exchange(open_group(), {});
  // An abort frees device memory, so it waits for the kernels of the GPU's other communicators.
  for (const auto& comm : group.aborted) {
    outlive_graphs(*comm);
    drain(process_work(comm->where.gpu));
    outwait_node(*comm);
  }
  if (group.error != ncclSuccess) return group.error;
  if (const ncclResult_t error = failure_of(group); error != ncclSuccess) return error;
  if (group.comms.empty()) return ncclSuccess;

  const bool blocking = group.comms.front()->blocking;
  require(std::ranges::all_of(group.comms, [&](const auto& comm) { return comm->blocking == blocking; }),
          ncclInvalidArgument, "nccl usage", "a group mixes blocking and non-blocking communicators");
  for (const auto& kernel : group.kernels) group.jobs.push_back(launch_job(kernel));
  changed();

  if (blocking) {
    const bool ended = block_until([&] { return failure_of(group) != ncclSuccess || all_ready(group.jobs); });
    if (!ended) return ncclSystemError;
    return failure_of(group) != ncclSuccess ? failure_of(group) : finish_all(group.jobs);
  }
  if (all_ready(group.jobs) && one_in(4)) return finish_all(group.jobs);
  const auto jobs = std::make_shared<job_list>(std::move(group.jobs));
  for (const auto& comm : group.comms) comm->in_progress = jobs;
  return ncclInProgress;
}

ncclResult_t poll_communicator(communicator& comm) {
  if (comm.async_error != ncclSuccess) return comm.async_error;
  const auto jobs = comm.in_progress;
  if (!jobs) {
    step();
    return ncclSuccess;
  }
  const std::int64_t deadlocks = the_machine().deadlocks;
  const bool ready = poll([&] { return all_ready(*jobs); });
  if (comm.aborted) return ncclInternalError;  // by another thread, while this one slept
  if (the_machine().deadlocks != deadlocks) return comm.async_error = ncclSystemError;
  if (!ready || one_in(3)) return ncclInProgress;
  comm.in_progress = nullptr;
  return comm.async_error = finish_all(*jobs);
}

ncclResult_t nccl_call(const char* name, const std::function<ncclResult_t()>& body, on_failure mode) {
  const machine_lock lock;
  const bool fail = begin_call(name);
  ncclResult_t result = ncclSuccess;
  try {
    if (!fail || mode == on_failure::still_run) result = body();
  } catch (const refusal<ncclResult_t>& refused) {
    result = refused.error;
  } catch (const refusal<cudaError_t>&) {
    result = ncclUnhandledCudaError;
  }
  if (fail) result = ncclSystemError;
  if (open_group().depth > 0 && result != ncclSuccess) open_group().error = result;
  return note_result(name, result);
}

}  // namespace sim::detail

using namespace sim::detail;

ncclResult_t ncclGroupStart() {
  return nccl_call(__func__, [] {
    ++open_group().depth;
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupEnd() {
  bool ran = false;
  const ncclResult_t result = nccl_call(__func__, [&ran] {
    ran = true;
    require(open_group().depth > 0, ncclInvalidUsage, "nccl usage", "no group is open");
    --open_group().depth;
    return submit_group();
  });
  // Made to fail, it still closes the group, and drops what was in it.
  if (const machine_lock lock; !ran && --open_group().depth <= 0) open_group() = {};
  return result;
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error.c_str(); }

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr const char* texts[] = {"no error",
                                          "unhandled cuda error",
                                          "unhandled system error",
                                          "internal error",
                                          "invalid argument",
                                          "invalid usage",
                                          "remote process exited or there was a network error",
                                          "NCCL operation in progress"};
  return result < ncclNumResults ? texts[result] : "unknown result code";
}
