#pragma once

#include <algorithm>

#include <meshax/backend/nccl/communicators.hpp>

namespace meshax::detail {

ncclConfig_t non_blocking_config() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

communicators::~communicators() {
  const bool unused = wait_for_graphs([&] { return !in_any_graph(); });
  try {
    unused && !broken_ ? close_all() : abort_all({});
  } catch (const error&) {
    abort_all({});
  }
  if (!unused || (aborted_ && !alone_)) return;
  alone_ ? closer_.wait_at_most(deadline_) : closer::wait_at_exit(deadline_);
}

void communicators::check_unbroken() const {
  if (broken_) fail(reason_, "; NCCL's communicators were aborted, so make new devices");
}

bool communicators::with_first_unless_aborted(int local_device, function_ref<void(ncclComm_t)> use) {
  slot& mine = slots_[local_device];
  const std::lock_guard lock(mine.mutex);
  if (aborted_ || mine.comms.empty() || mine.comms[0] == nullptr) return false;
  use(mine.comms[0]);
  return true;
}

bool communicators::can_still_send(int local_device) noexcept {
  try {
    return with_first_unless_aborted(local_device, [](ncclComm_t comm) { status_of(comm, "a notice"); });
  } catch (const error&) {
    return false;
  }
}

void communicators::note_graph(int local_device, const graph_life& life) {
  std::vector<graph_life>& graphs = slots_[local_device].graphs;
  std::erase_if(graphs, [&](const graph_life& known) { return known.expired() || known.lock() == life.lock(); });
  graphs.push_back(life);
}

void communicators::check_health(int local_device) {
  with_slot(local_device, [](const std::vector<ncclComm_t>& mine) {
    for (const ncclComm_t comm : mine) status_of(comm, "an NCCL transfer");
  });
}

void communicators::settle(ncclComm_t comm, std::string_view call, watchdog stalled) const {
  const deadline limit(deadline_);
  poll_until([&] { return status_of(comm, call) == ncclSuccess; },
             [&] {
               check_unbroken();
               if (limit.waited() > std::chrono::milliseconds(100)) stalled();
               limit.check("waiting for ", call);
             });
}

ncclResult_t communicators::status_of(ncclComm_t comm, std::string_view call) {
  ncclResult_t status = ncclSuccess;
  check_nccl(nccl().ncclCommGetAsyncError(comm, &status), "ncclCommGetAsyncError");
  check_nccl(status, call);
  return status;
}

std::string_view communicators::break_off(std::string_view reason) noexcept {
  const std::lock_guard lock(reason_mutex_);
  constexpr std::string_view prefix = "meshax: ";
  if (!broken_) reason_ = reason.substr(reason.starts_with(prefix) ? prefix.size() : 0);
  broken_ = true;
  return reason_;
}

void communicators::abort_all(std::string_view reason) noexcept {
  break_off(reason);
  const std::lock_guard only_one(abort_mutex_);
  if (aborted_.exchange(true)) return;
  closer_.start(ordinal_, [all = take_all()] {
    const bool grouped = nccl().ncclGroupStart() == ncclSuccess;
    for (const ncclComm_t comm : all) (void)nccl().ncclCommAbort(comm);
    if (grouped) (void)nccl().ncclGroupEnd();
  });
  // An abort begins by stopping the kernels and the launches that are under way, which takes no longer than this.
  constexpr std::chrono::milliseconds moment(50);
  closer_.wait_at_most(alone_ && !in_any_graph() ? deadline_ : moment);
}

std::vector<ncclComm_t> communicators::take_all() {
  std::vector<ncclComm_t> all;
  for (slot& s : slots_) {
    const std::lock_guard wait(s.mutex);  // A thread that holds it polls broken_, and lets go.
    for (const ncclComm_t comm : std::exchange(s.comms, {})) {
      if (comm != nullptr) all.push_back(comm);
    }
  }
  return all;
}

bool communicators::in_any_graph() const {
  // Not &graph_life::expired: with --expt-relaxed-constexpr, nvcc would want that in device code.
  const auto lives = [](const graph_life& graph) { return !graph.expired(); };
  return std::ranges::any_of(slots_, [&lives](const slot& s) { return std::ranges::any_of(s.graphs, lives); });
}

void communicators::close_all() {
  grouped(
      [&] { for_each_comm([](ncclComm_t& comm) { check_nccl(nccl().ncclCommFinalize(comm), "ncclCommFinalize"); }); });
  for_each_comm([&](ncclComm_t& comm) { settle(comm, "ncclCommFinalize"); });
  closer_.start(ordinal_, [all = take_all()] {
    for (const ncclComm_t comm : all) (void)nccl().ncclCommDestroy(comm);
  });
}

}  // namespace meshax::detail
