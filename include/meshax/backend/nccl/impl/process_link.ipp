#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <thread>

#include <meshax/backend/nccl/process_link.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

nccl_process_link::~nccl_process_link() {
  if (std::uncaught_exceptions() > exceptions_) give_up("an exception destroyed its devices");
  drain_streams();
  try {
    const current_gpu scope(streams_.backend()->ordinal());
    const beside_captures beside;
    check_health();
    stamps_->sign_off();
  } catch (const error& cause) {
    give_up(cause.what());
    drain_streams();
  }
}

void nccl_process_link::launch_graph(function_ref<void()> launch) {
  note_call(everyone_);
  stamps_->note_graph_launch();
  nccl_transport::launch_graph(launch);
}

ticket nccl_process_link::post(const operation& op, const device_group& group, std::span<const transfer> transfers) {
  const bool first = std::exchange(begins_call_, false);
  if (first) note_call(group);
  const capture current = streams_.open_post();
  if (!first && transfers.empty()) return streams_.latest();
  contacts peers = contacts_of(transfers);
  follow_compute();
  if (first) greet(op, group, current, peers);
  launch_stamped(op, group, current, peers, transfers);
  return close_post(op, group, current, transfers);
}

std::optional<ticket> nccl_process_link::post_native(const operation& op, const device_group& group,
                                                     const native_collective& call) {
  constexpr std::size_t small = 128 << 10;
  const int n = group.size();
  if (!can_take(group, call) || call.count * call.type.bytes * n <= small) return std::nullopt;
  note_call(group);
  const std::size_t which = communicator_for(op, group);
  const capture current = streams_.open_post();
  // The agreement needs no data, so it overlaps the compute stream's work, unless it has to join that one's capture.
  if (current) follow_compute();
  for (int reach = 1; reach < n; reach *= 2) {
    contacts peers;
    peers[group.members[(group.me + reach) % n]].tells = true;
    peers[group.members[(group.me + n - reach) % n]].hears = true;
    launch_stamped(op, group, current, peers, {});
  }
  return launch_native(op, group, current, which, call);
}

void nccl_process_link::exchange_on_host(const operation& op, const device_group& group,
                                         std::span<const std::byte> mine, std::span<std::byte> all) {
  gpu_backend& device = *streams_.backend();
  device.refuse_capture(op.name);
  note_call(group);
  const stream_watchdog watch(*this, patience(), op.name);
  const buffer outgoing(streams_.backend(), mine.size());
  const buffer incoming(streams_.backend(), all.size());
  const buffer scratch(streams_.backend(), record_rounds::scratch_bytes(group.size(), mine.size(), all.size()));
  try {
    if (!mine.empty()) device.upload(outgoing.data(), mine.data(), mine.size(), watch);
    record_rounds rounds(group, {outgoing.data(), mine.size()}, {incoming.data(), all.size()}, scratch.data());
    const auto copy = [&](const strided_copy& plan) { device.copy(plan); };
    // The first round goes round the group, so it needs no greeting.
    while (const auto round = rounds.next(copy)) join(post(op, group, *round));
    all.empty() ? device.synchronize(watch) : device.download(all.data(), incoming.data(), all.size(), watch);
    check_health();
  } catch (...) {
    give_up(describe(std::current_exception()));
    abandon();
    throw;
  }
}

bool nccl_process_link::is_on_one_node(const device_group& group) const {
  return std::all_of(group.members.begin(), group.members.end(), [&](int id) { return nodes_[id] == nodes_[id_]; });
}

void nccl_process_link::abandon() noexcept {
  streams_.rejoin_capture();
  abandoned_ = true;
  // After a failure in NCCL, an idle stream may still get a group that was in progress.
  if (ends_within(std::chrono::milliseconds(lingering_polls)) && !comms().is_broken()) return;
  refuse_if_abandoned();
  give_up({});
  drain(streams_.uncaptured(), "the communication stream");
}

void nccl_process_link::check_health() {
  refuse_if_abandoned();
  try {
    stamps_->check();
    if (lookout_) lookout_->check([this] { return stamps_->where(); });
  } catch (const error& cause) {
    comms().break_off(cause.what());
    throw;
  }
  nccl_transport::check_health();
}

void nccl_process_link::give_up(const std::string& reason) noexcept {
  const std::string_view first = comms().break_off(reason);
  stamps_->withdraw(first);
  if (!ends_within({})) stamps_->tell_node(first);
  ignoring_exceptions([&] { linger(); });
  comms().abort_all(reason);
  stamps_->release_stream();
}

void nccl_process_link::after_connecting() {
  struct whereabouts {
    std::uint64_t node = 0;
    node_board::address board;
  };
  char host[256] = {};
  (void)gethostname(host, sizeof(host) - 1);
  const char* given = std::getenv("NCCL_HOSTID");
  const whereabouts mine{std::hash<std::string_view>{}(given != nullptr ? given : static_cast<const char*>(host)),
                         stamps_->own_board()};
  std::vector<whereabouts> all(fabric_->devices.size());
  exchange_on_host({"gpu::devices"}, fabric_->devices.everyone(id_), std::as_bytes(std::span(&mine, 1)),
                   std::as_writable_bytes(std::span(all)));
  for (const whereabouts& each : all) nodes_.push_back(each.node);
  std::vector<int> mates;
  for (int id = 0; id < std::ssize(nodes_); ++id) {
    if (nodes_[id] == mine.node) mates.push_back(id);
  }
  stamps_->share_board(all[mates.front()].board, mates);
  // The board can be opened only while its maker has its devices.
  exchange_on_host({"gpu::devices"}, everyone_, {}, {});
}

void nccl_process_link::launch_stamped(const operation& op, const device_group& group, const capture& current,
                                       const contacts& peers, std::span<const transfer> data) {
  refuse_if_abandoned();
  const graph_life life = life_of(current);
  const stamping stamped = stamps_->open(op, peers, current ? &life : nullptr);
  launch_group(op, group, current, 0, [&](ncclComm_t comm) {
    enqueue_transfers(stamped.transfers, comm, stream());
    enqueue_transfers(data, comm, stream());
  });
  stamps_->note_launch(peers);
  waits_.enqueue(stream(), stamped.values);
}

void nccl_process_link::greet(const operation& op, const device_group& group, const capture& current, contacts& peers) {
  const int n = group.size();
  const int ahead = group.members[(group.me + 1) % n];
  const int behind = group.members[(group.me + n - 1) % n];
  peers[ahead].tells = true;
  peers[behind].hears = true;
  const auto is_greeting = [&](const auto& each) {
    return each.second.tells == (each.first == ahead) && each.second.hears == (each.first == behind);
  };
  if (!is_new(op, group) || std::ranges::all_of(peers, is_greeting)) return;
  // A new kind of call may have new peers, and NCCL launches nothing of a group until they have all come to connect.
  contacts alone{{ahead, peers[ahead]}, {behind, peers[behind]}};
  alone[ahead].hears = alone[behind].tells = false;
  launch_stamped(op, group, current, alone, {});
  peers[ahead].tells = false;
  peers[behind].hears = false;
}

bool nccl_process_link::is_new(const operation& op, const device_group& group) {
  constexpr std::size_t remembered = 256;
  std::set<std::uint64_t>& seen = calls_[group.fingerprint()];
  return seen.size() < remembered && seen.insert(operation{op.name, {}, {}, op.arguments}.fingerprint()).second;
}

bool nccl_process_link::ends_within(std::chrono::milliseconds allowed) noexcept {
  const beside_captures scope;
  bool idle = false;
  ignoring_exceptions(
      [&] { poll_for(allowed, [&] { return (idle = is_idle(streams_.uncaptured())) || comms().is_broken(); }); });
  return idle;
}

void nccl_process_link::refuse_if_abandoned() {
  if (abandoned_) comms().break_off("a call failed in the middle of a transfer");
}

void nccl_process_link::post_farewell(ncclComm_t comm) {
  said_farewell_ = true;
  const std::vector<transfer> last = stamps_->open_farewell();
  has_listeners_ = !last.empty();
  if (has_listeners_) communicators::grouped([&] { enqueue_transfers(last, comm, streams_.uncaptured()); });
}

void nccl_process_link::linger() {
  if (!comms().can_still_send(slot_)) return;
  const current_gpu scope(streams_.backend()->ordinal());
  const beside_captures beside;
  // Once every peer has answered, each is in the group that takes our notice.
  constexpr int after_answers = 10;
  for (int left = lingering_polls; left > 0 && has_listeners_; --left) {
    stamps_->release_stream();
    bool launched = false;
    const bool open = comms().with_first_unless_aborted(slot_, [&](ncclComm_t comm) {
      if (communicators::status_of(comm, "a notice") != ncclSuccess) return;
      launched = said_farewell_;
      if (!said_farewell_) post_farewell(comm);
    });
    if (!open || (launched && is_idle(streams_.uncaptured()))) return;
    if (launched && stamps_->farewell_is_answered()) left = std::min(left, after_answers);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace meshax::detail
