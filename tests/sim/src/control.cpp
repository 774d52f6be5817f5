#include <stdexcept>

#include <sim/control.hpp>

#include "communicator.hpp"
#include "machine.hpp"
#include "memory.hpp"
#include "scheduler.hpp"

namespace sim {
namespace {

/// The machine, locked until the end of the full expression.
struct locked {
  detail::machine_lock lock;
  detail::machine* operator->() const { return &detail::the_machine(); }
};

/// The same, once all the work that can run has.
struct settled : locked {
  settled() {
    while (detail::step()) continue;
  }
};

}  // namespace

void reset(const options& opts) {
  if (opts.gpus < 0 || opts.gpus > detail::max_gpus) throw std::invalid_argument("sim::reset: gpus must be 0 to 64");
  const locked machine;
  detail::reset_nccl();
  detail::the_machine() = {};
  detail::reset_memory();
  machine->opts = opts;
  machine->random.seed(opts.seed);
  become_process(0);
  detail::current().gpu = 0;
  detail::last_cuda_error() = cudaSuccess;
  detail::changed();
}

void reseed(std::uint64_t seed) {
  const locked machine;
  machine->random.seed(seed);
  detail::shuffle_priorities();
}

std::vector<std::string> violations() {
  const settled machine;
  return machine->violations;
}

void clear_violations() { locked()->violations.clear(); }

resources live() {
  const locked machine;
  return {machine->allocations,   machine->streams.size(),
          machine->events.size(), machine->pools.size() - static_cast<int>(machine->default_pools.size()),
          machine->comms.size(),  machine->graphs.size() + machine->instances.size() + machine->user_objects.size()};
}

costs counts(int gpu) { return settled()->counted.at(gpu); }

costs counts() {
  const settled machine;
  costs most;
  for (const costs& own : machine->counted) {
    for (const auto cost : {&costs::launches, &costs::nccl_groups, &costs::host_waits, &costs::bytes, &costs::sectors,
                            &costs::same_address_atomics, &costs::float_atomics, &costs::copies, &costs::copied_bytes})
      most.*cost = std::max(most.*cost, own.*cost);
  }
  return most;
}

void reset_counts() {
  const settled machine;
  machine->counted = {};
  detail::forget_atomics();
}

std::int64_t calls() {
  const locked machine;
  std::int64_t total = 0;
  for (const auto& [name, count] : machine->calls) total += count;
  return total;
}

std::int64_t calls(std::string_view name) {
  const locked machine;
  const auto found = machine->calls.find(name);
  return found == machine->calls.end() ? 0 : found->second;
}

std::map<std::string_view, std::int64_t> calls_by_name() { return locked()->calls; }

std::int64_t device_to_host_copies() { return locked()->device_to_host_copies; }

std::int64_t prioritized_instances() { return locked()->prioritized_instances; }

int most_nccl_peers() { return locked()->most_nccl_peers; }

std::int64_t finished_transfers(int gpu) { return locked()->finished_transfers.at(gpu); }

void enqueue_until(cudaStream_t stream, std::function<bool()> done) {
  const locked machine;
  detail::enqueue(*detail::find_stream(stream), "enqueue_until", [done = std::move(done)](const detail::operation&) {
    return done() ? detail::progress::done : detail::progress::none;
  });
}

void fail_call(std::int64_t n, std::string_view name) {
  const locked machine;
  machine->failure = {n};
  machine->failure_filter = name;
  if (n > 0) machine->failed_call.clear();
}

std::string failed_call() { return locked()->failed_call; }

void inject_nccl_error(int gpu, ncclResult_t error) {
  const locked machine;
  for (const auto& [handle, comm] : machine->comms) {
    if (comm->where.gpu == gpu) comm->async_error = error;
  }
  detail::changed();
}

void drop_waits(std::function<bool(const event_wait&)> drop) { locked()->drop_wait = std::move(drop); }

void hold_launches(std::function<bool(int gpu)> held) { locked()->hold_launch = std::move(held); }

void corrupt_send(std::int64_t n) { locked()->corrupted_send = {n}; }
bool send_corrupted() { return locked()->corrupted_send.fired; }

}  // namespace sim
