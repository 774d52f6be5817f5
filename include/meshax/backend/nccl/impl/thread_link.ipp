#pragma once

#include <algorithm>
#include <array>

#include <meshax/backend/gpu/allocation_gate.hpp>
#include <meshax/backend/nccl/thread_link.hpp>

namespace meshax::detail {

ticket nccl_thread_link::post(const operation& op, const device_group& group, std::span<const transfer> transfers) {
  agree(op, transfers);
  const capture current = streams_.open_post();
  if (std::ranges::all_of(transfers, [](const transfer& t) { return t.bytes == 0; })) {
    together(op, group, current, [&] { comms().check_unbroken(); });
    return streams_.latest();
  }
  follow_compute();
  launch_group(op, group, current, 0, [&](ncclComm_t comm) { enqueue_transfers(transfers, comm, stream()); });
  return close_post(op, group, current, transfers);
}

std::optional<ticket> nccl_thread_link::post_native(const operation& op, const device_group& group,
                                                    const native_collective& call) {
  if (!can_take(group, call)) return std::nullopt;
  // Agreement with both neighbours makes the whole group agree.
  const int n = group.size();
  agree(op, std::array{send_to(group.members[(group.me + 1) % n], nullptr, call.count),
                       receive_from(group.members[(group.me + n - 1) % n], nullptr, call.count)});
  const std::size_t which = communicator_for(op, group);
  return launch_native(op, group, streams_.open_post(), which, call);
}

void nccl_thread_link::exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                        std::span<std::byte> all) {
  streams_.backend()->refuse_capture(op.name);
  fabric_->board.exchange_records(id_, op, group, mine, all);
}

void nccl_thread_link::abandon() noexcept {
  fabric_->board.abandon(slot_);
  streams_.rejoin_capture();
  // Whatever was enqueued has its other half, and ends by itself.
  drain(streams_.uncaptured(), "the communication stream");
}

void nccl_thread_link::give_up(const std::string& reason) noexcept { comms().abort_all(reason); }

void nccl_thread_link::together(const operation& op, const device_group& group, const capture& current,
                                function_ref<void()> launch) {
  fabric_->posting_in[slot_] = current;
  std::optional<gate_pass> pass;  // from when all have met, since one may allocate on its way, until all have parted
  enqueue_together(fabric_->devices.threads(), op, group, [&] {
    try {
      pass.emplace(deadline(patience()));
    } catch (const error& cause) {
      give_up(cause.what());  // Another member may get in a moment later, and launch alone.
      throw;
    }
    for (const int id : group.members) {
      require(!fabric_->posting_in[id] == !current, op.name, ": only one of devices ", id_, " and ", id,
              " is being captured in a CUDA graph; NCCL needs all or none");
    }
    launch();
  });
}

void nccl_thread_link::agree(const operation& op, std::span<const transfer> transfers) {
  const auto nothing = [](index_t /*cookie*/, const std::byte* /*source*/) {};
  handshake_.assign(transfers.begin(), transfers.end());
  for (transfer& t : handshake_) t.land = nothing;
  fabric_->board.complete(id_, op, handshake_);
}

}  // namespace meshax::detail
