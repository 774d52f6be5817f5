#pragma once

#include <atomic>
#include <cstring>
#include <tuple>

#include <meshax/backend/nccl/transport.hpp>

namespace meshax::detail {

nccl_fabric::nccl_fabric(cluster& all, int first_ordinal)
    : devices(all),
      board(all.threads()),
      comms(all.local_size(), first_ordinal, all.all_local(), all.options().deadline),
      posting_in(all.local_size()) {}

nccl_transport::nccl_transport(std::shared_ptr<nccl_fabric> fabric, std::shared_ptr<gpu_backend> backend, int id,
                               std::unique_ptr<stamp_book> stamps)
    : fabric_(std::move(fabric)),
      streams_(std::move(backend)),
      id_(id),
      slot_(id - fabric_->devices.first_local()),
      stamps_(std::move(stamps)),
      guard_(comms(), slot_, streams_, log_, stamps_.get(), patience()) {}

void nccl_transport::connect(ncclComm_t parent) {
  comms().with_slot(slot_, [&](std::vector<ncclComm_t>& mine) {
    split(parent, mine.emplace_back());
    require(mine.back() != nullptr, "ncclCommSplit made no communicator");
    comms().settle(mine.back(), "ncclCommSplit");
  });
  by_group_.emplace(fabric_->devices.everyone(id_).members, 0);
  after_connecting();
}

void nccl_transport::connect(const ncclUniqueId& id) {
  join_communicator({"gpu::devices"}, fabric_->devices.everyone(id_), id);
  after_connecting();
}

void nccl_transport::join(ticket posted) { streams_.join(posted); }

void nccl_transport::check_health() { comms().check_health(slot_); }

std::string nccl_transport::awaited() {
  const beside_captures scope;
  log_.refresh();
  return log_.awaited();
}

std::unique_ptr<stream_timer> nccl_transport::make_timer() { return streams_.make_timer(); }

void nccl_transport::launch_graph(function_ref<void()> launch) {
  const operation op{"a graph"};
  const device_group group = fabric_->devices.everyone(id_);
  together(op, group, {}, [&] {
    try {
      launch();
    } catch (const error& cause) {
      give_up(cause.what());
      throw;
    }
  });
  streams_.open_post();
  follow_compute();
  guard_.note_post();
  close_post(op, group, {}, {});
}

void nccl_transport::settle(ncclComm_t comm, std::string_view call) {
  comms().settle(comm, call, [this] {
    if (stamps_) stamps_->check_stalled();
  });
}

void nccl_transport::split(ncclComm_t parent, ncclComm_t& child) {
  ncclConfig_t config = non_blocking_config();
  auto place = std::make_unique<ncclComm_t>();
  bool pending = false;
  try {
    check_nccl(nccl().ncclCommSplit(parent, 0, id_, place.get(), &config), "ncclCommSplit");
    pending = true;
    comms().settle(parent, "ncclCommSplit");
    child = *place;
  } catch (const error&) {
    child = std::atomic_ref(*place).load();
    if (pending && child == nullptr) std::ignore = place.release();
    throw;
  }
}

graph_life nccl_transport::life_of(const capture& current) const {
  return current ? streams_.backend()->memory().life_of(current) : graph_life();
}

void nccl_transport::follow_compute() {
  streams_.mark_ready();
  wait_for_event(stream(), streams_.ready());
}

void nccl_transport::launch_group(const operation& op, const device_group& group, const capture& current,
                                  std::size_t which, function_ref<void(ncclComm_t)> calls) {
  const graph_life life = life_of(current);
  together(op, group, current, [&] {
    comms().with_slot(slot_, [&](const std::vector<ncclComm_t>& mine) {
      if (current) comms().note_graph(slot_, life);
      communicators::grouped([&] { calls(mine[which]); });
      settle(mine[which], "ncclGroupEnd");
      if (!current) guard_.note_post();
    });
  });
}

ticket nccl_transport::close_post(const operation& op, const device_group& group, const capture& current,
                                  std::span<const transfer> transfers) {
  const ticket posted = streams_.close_post();
  if (!current) log_.note(posted, op, group, transfers);
  return posted;
}

bool nccl_transport::can_take(const device_group& group, const native_collective& call) const {
  if (!nccl_type(call.type) || call.count == 0) return false;
  return by_group_.contains(group.members) || (!ids_are_fixed() && !capture_on(streams_.backend()->stream()));
}

ticket nccl_transport::launch_native(const operation& op, const device_group& group, const capture& current,
                                     std::size_t which, const native_collective& call) {
  follow_compute();
  launch_group(op, group, current, which, [&](ncclComm_t comm) { enqueue_native(call, comm, stream()); });
  return close_post(op, group, current, {});
}

std::size_t nccl_transport::communicator_for(const operation& op, const device_group& group) {
  if (const auto known = by_group_.find(group.members); known != by_group_.end()) return known->second;
  ncclUniqueId id{};
  if (group.me == 0) check_nccl(nccl().ncclGetUniqueId(&id), "ncclGetUniqueId");
  std::vector<std::byte> ids(group.members.size() * sizeof(id));  // nvcc 13.0 crashes on a vector of ncclUniqueId.
  exchange_on_host(op, group, std::as_bytes(std::span(&id, 1)), ids);
  std::memcpy(&id, ids.data(), sizeof(id));
  return join_communicator(op, group, id);
}

std::size_t nccl_transport::join_communicator(const operation& op, const device_group& group, const ncclUniqueId& id) {
  const auto initialize = [&](std::vector<ncclComm_t>& mine) {
    ncclConfig_t config = non_blocking_config();
    ncclComm_t& comm = mine.emplace_back();
    check_nccl(nccl().ncclCommInitRankConfig(&comm, group.size(), id, group.me, &config), "ncclCommInitRankConfig");
    settle(comm, "ncclCommInitRankConfig");
  };
  together(op, group, {}, [&] { comms().with_slot(slot_, initialize); });
  return by_group_.emplace(group.members, by_group_.size()).first->second;
}

void nccl_transport::drain(cudaStream_t drained, const char* name) noexcept {
  const beside_captures scope;
  try {
    poll_until([&] { return is_idle(drained); }, stream_watchdog(*this, patience(), name));
  } catch (const error& cause) {
    give_up(cause.what());
    ignore_cuda(cudaStreamSynchronize(drained));
  }
}

void nccl_transport::drain_streams() noexcept {
  drain(streams_.uncaptured(), "the communication stream");
  const cudaStream_t compute = streams_.backend()->stream();
  if (!capture_or_none(compute)) drain(compute, "the compute stream");
}

}  // namespace meshax::detail
