#pragma once

#include <algorithm>
#include <system_error>

#include <meshax/backend/nccl/communicators.hpp>

namespace meshax::detail {

ncclConfig_t non_blocking_config() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

communicators::~communicators() {
  const bool unused = wait_for_graphs([&] { return !in_any_graph(); });
  if (!unused) abort_all({});
  try {
    if (!broken_) close_all();
  } catch (const error&) {
    abort_all({});
  }
  if (aborter_.joinable()) unused ? aborter_.join() : aborter_.detach();
}

void communicators::check_unbroken() const {
  if (broken_) fail(reason_, "; NCCL's communicators were aborted, so make new devices");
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

void communicators::settle(ncclComm_t comm, std::string_view call) const {
  const deadline limit(deadline_);
  poll_until([&] { return status_of(comm, call) == ncclSuccess; },
             [&] {
               check_unbroken();
               limit.check("waiting for ", call);
             });
}

ncclResult_t communicators::status_of(ncclComm_t comm, std::string_view call) {
  ncclResult_t status = ncclSuccess;
  check_nccl(nccl().ncclCommGetAsyncError(comm, &status), "ncclCommGetAsyncError");
  check_nccl(status, call);
  return status;
}

void communicators::abort_all(std::string_view reason) noexcept {
  const std::lock_guard only_one(abort_mutex_);
  if (broken_) return;
  constexpr std::string_view prefix = "meshax: ";
  reason_ = reason.substr(reason.starts_with(prefix) ? prefix.size() : 0);
  broken_ = true;
  // A thread that holds its slot polls broken_, and lets go. None uses it again after that.
  for (slot& s : slots_) const std::lock_guard wait(s.mutex);
  std::vector<ncclComm_t> all;
  for_each_comm([&](ncclComm_t comm) { all.push_back(comm); });
  const auto abort_each = [all] {
    const beside_captures scope;
    const bool grouped = nccl().ncclGroupStart() == ncclSuccess;
    for (const ncclComm_t comm : all) (void)nccl().ncclCommAbort(comm);
    if (grouped) (void)nccl().ncclGroupEnd();
  };
  if (!in_any_graph()) return abort_each();
  try {
    aborter_ = std::thread(abort_each);
  } catch (const std::system_error&) {
    abort_each();
  }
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
  for_each_comm(
      [](ncclComm_t& comm) { check_nccl(nccl().ncclCommDestroy(std::exchange(comm, nullptr)), "ncclCommDestroy"); });
}

}  // namespace meshax::detail
