#pragma once

#include <array>
#include <cstring>
#include <tuple>

#include <meshax/backend/gpu/allocation_gate.hpp>
#include <meshax/backend/nccl/transport.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

nccl_fabric::nccl_fabric(cluster& all)
    : devices(all),
      board(all.threads()),
      comms(all.local_size(), all.options().deadline),
      posting_in(all.local_size()) {}

nccl_transport::nccl_transport(std::shared_ptr<nccl_fabric> fabric, std::shared_ptr<gpu_backend> backend, int id)
    : fabric_(std::move(fabric)),
      streams_(std::move(backend)),
      id_(id),
      slot_(id - fabric_->devices.first_local()),
      in_process_(fabric_->devices.all_local()),
      guard_(comms(), slot_, streams_, log_, fabric_->devices.options().deadline) {}

nccl_transport::~nccl_transport() {
  drain(streams_.uncaptured(), "the communication stream");
  const cudaStream_t compute = streams_.backend()->stream();
  if (!capture_or_none(compute)) drain(compute, "the compute stream");
}

void nccl_transport::connect(ncclComm_t parent) {
  comms().with_slot(slot_, [&](std::vector<ncclComm_t>& mine) {
    split(parent, mine.emplace_back());
    require(mine.back() != nullptr, "ncclCommSplit made no communicator");
    comms().settle(mine.back(), "ncclCommSplit");
  });
  by_group_.emplace(fabric_->devices.everyone(id_).members, 0);
}

ticket nccl_transport::post(const operation& op, const device_group& group, std::span<const transfer> transfers) {
  agree(op, group, transfers);
  return post_unchecked(op, group, transfers);
}

std::optional<ticket> nccl_transport::post_native(const operation& op, const device_group& group,
                                                  const native_collective& call) {
  const std::optional<ncclDataType_t> type = nccl_type(call.type);
  if (!type || call.count == 0) return std::nullopt;
  // Where no communicator can be made for the group, sends and receives do the work.
  if (!by_group_.contains(group.members) && (ids_are_fixed() || capture_on(streams_.backend()->stream())))
    return std::nullopt;
  // Agreement with both neighbours makes the whole group agree.
  const int n = group.size();
  const std::array neighbours{send_to(group.members[(group.me + 1) % n], nullptr, call.count),
                              receive_from(group.members[(group.me + n - 1) % n], nullptr, call.count)};
  agree(op, group, neighbours);
  const std::size_t which = communicator_for(op, group);
  return enqueue(op, group, {}, which, true,
                 [&](ncclComm_t comm) { enqueue_native(call, *type, comm, streams_.communication()); });
}

void nccl_transport::join(ticket posted) { streams_.join(posted); }

void nccl_transport::exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) {
  streams_.backend()->refuse_capture(op.name);
  if (in_process_) return fabric_->board.exchange_records(id_, op, group, mine, all);
  agree(op, group, record_transfers(group, mine, all));
  exchange_through_device(op, group, mine, all);
}

void nccl_transport::abandon() noexcept {
  fabric_->board.abandon(slot_);
  streams_.rejoin_capture();
  // Within a process, whatever was enqueued has its other half, and ends by itself.
  if (!in_process_) give_up("a call failed in this process");
  drain(streams_.uncaptured(), "the communication stream");
}

void nccl_transport::check_health() { comms().check_health(slot_); }

void nccl_transport::give_up(const std::string& reason) noexcept { comms().abort_all(reason); }

std::string nccl_transport::awaited() {
  const beside_captures scope;
  log_.refresh();
  return log_.awaited();
}

std::unique_ptr<stream_timer> nccl_transport::make_timer() { return streams_.make_timer(); }

void nccl_transport::launch_graph(function_ref<void()> launch) {
  const operation op{"a graph"};
  const device_group group = fabric_->devices.everyone(id_);
  const auto launch_or_abort = [&] {
    try {
      launch();
    } catch (const error& cause) {
      give_up(cause.what());
      throw;
    }
  };
  in_process_ ? launch_together(op, group, launch_or_abort) : launch_or_abort();
  streams_.open_post();
  streams_.mark_ready();
  wait_for_event(streams_.communication(), streams_.ready());
  guard_.note_post();
  log_.note(streams_.close_post(), op, group, {});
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

void nccl_transport::agree(const operation& op, const device_group& group, std::span<const transfer> transfers) {
  if (in_process_) {
    const auto nothing = [](index_t /*cookie*/, const std::byte* /*source*/) {};
    handshake_.assign(transfers.begin(), transfers.end());
    for (transfer& t : handshake_) t.land = nothing;
    fabric_->board.complete(id_, op, handshake_);
  } else if (fabric_->devices.options().checked) {
    streams_.backend()->refuse_capture("a collective in checked mode");
    check_agreement(op, group, transfers, [&](auto mine, auto all) { exchange_through_device(op, group, mine, all); });
  } else {
    add_to_tally(op, id_, transfers);
  }
}

void nccl_transport::launch_together(const operation& op, const device_group& group, function_ref<void()> launch) {
  std::optional<gate_pass> pass;  // from when all have met, since one may allocate on its way, until all have parted
  enqueue_together(fabric_->devices.threads(), op, group, [&] {
    try {
      pass.emplace(deadline(fabric_->devices.options().deadline));
    } catch (const error& cause) {
      give_up(cause.what());  // Another member may get in a moment later, and launch alone.
      throw;
    }
    launch();
  });
}

void nccl_transport::together(const operation& op, const device_group& group, const capture& current,
                              function_ref<void(std::vector<ncclComm_t>&)> calls) {
  if (!in_process_) return comms().with_slot(slot_, calls);
  fabric_->posting_in[slot_] = current;
  launch_together(op, group, [&] {
    for (const int id : group.members) {
      require(!fabric_->posting_in[id] == !current, op.name, ": only one of devices ", id_, " and ", id,
              " is being captured in a CUDA graph; NCCL needs all or none");
    }
    comms().with_slot(slot_, calls);
  });
}

ticket nccl_transport::enqueue(const operation& op, const device_group& group, std::span<const transfer> transfers,
                               std::size_t which, bool has_work, function_ref<void(ncclComm_t)> calls) {
  const capture current = streams_.open_post();
  const graph_life life = current ? streams_.backend()->memory().life_of(current) : graph_life();
  if (has_work) {
    streams_.mark_ready();
    wait_for_event(streams_.communication(), streams_.ready());
  }
  together(op, group, current, [&](const std::vector<ncclComm_t>& mine) {
    if (!has_work) return;
    if (current) comms().note_graph(slot_, life);
    communicators::grouped([&] { calls(mine[which]); });
    comms().settle(mine[which], "ncclGroupEnd");
    if (!current) guard_.note_post();
  });
  if (has_work) streams_.close_post();
  if (has_work && !current) log_.note(streams_.latest(), op, group, transfers);
  return streams_.latest();
}

ticket nccl_transport::post_unchecked(const operation& op, const device_group& group,
                                      std::span<const transfer> transfers) {
  const bool has_work = std::ranges::any_of(transfers, [](const transfer& t) { return t.bytes != 0; });
  return enqueue(op, group, transfers, 0, has_work, [&](ncclComm_t comm) {
    for (const transfer& t : transfers) {
      if (t.bytes == 0) continue;
      if (t.sends) {
        check_nccl(nccl().ncclSend(t.data, t.bytes, ncclUint8, t.peer, comm, streams_.communication()), "ncclSend");
      } else {
        check_nccl(nccl().ncclRecv(t.data, t.bytes, ncclUint8, t.peer, comm, streams_.communication()), "ncclRecv");
      }
    }
  });
}

void nccl_transport::exchange_through_device(const operation& op, const device_group& group,
                                             std::span<const std::byte> mine, std::span<std::byte> all) {
  if (all.empty()) return;
  gpu_backend& device = *streams_.backend();
  const stream_watchdog watch(*this, fabric_->devices.options().deadline, op.name);
  const buffer outgoing(streams_.backend(), mine.size());
  const buffer incoming(streams_.backend(), all.size());
  const buffer scratch(streams_.backend(), record_rounds::scratch_bytes(group.size(), mine.size(), all.size()));
  try {
    device.upload(outgoing.data(), mine.data(), mine.size(), watch);
    record_rounds rounds(group, {outgoing.data(), mine.size()}, {incoming.data(), all.size()}, scratch.data());
    const auto copy = [&](const strided_copy& plan) { device.copy(plan); };
    while (const auto round = rounds.next(copy)) join(post_unchecked(op, group, *round));
    device.download(all.data(), incoming.data(), all.size(), watch);
    check_health();
  } catch (...) {
    abandon();
    throw;
  }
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
  together(op, group, {}, [&](std::vector<ncclComm_t>& mine) {
    ncclConfig_t config = non_blocking_config();
    ncclComm_t& comm = mine.emplace_back();
    check_nccl(nccl().ncclCommInitRankConfig(&comm, group.size(), id, group.me, &config), "ncclCommInitRankConfig");
    comms().settle(comm, "ncclCommInitRankConfig");
  });
  return by_group_.emplace(group.members, by_group_.size()).first->second;
}

void nccl_transport::drain(cudaStream_t stream, const char* name) noexcept {
  const beside_captures scope;
  try {
    poll_until([&] { return is_idle(stream); }, stream_watchdog(*this, fabric_->devices.options().deadline, name));
  } catch (const error& cause) {
    give_up(cause.what());
    ignore_cuda(cudaStreamSynchronize(stream));
  }
}

}  // namespace meshax::detail
