#pragma once

#include <meshax/backend/gpu/copy_transport.hpp>

namespace meshax::detail {

void copy_fabric::drain() const noexcept {
  const beside_captures scope;
  for (const station& s : stations) ignore_cuda(cudaStreamSynchronize(s.streams.uncaptured()));
}

ticket copy_transport::post(const operation& op, const device_group& group, std::span<const transfer> transfers) {
  learn_sources(op, transfers);
  self_.posting_in = self_.streams.open_post();
  if (!transfers.empty()) self_.streams.mark_ready();
  enqueue_together(fabric_->threads, op, group, [&] {
    require_one_capture(op, group);
    enqueue_receives(transfers);
  });
  if (transfers.empty()) return self_.streams.latest();
  for (const transfer& t : transfers) {
    if (t.sends && t.bytes != 0) wait_for_event(self_.streams.communication(), fabric_->stations[t.peer].copied);
  }
  return self_.streams.close_post();
}

void copy_transport::join(ticket posted) { self_.streams.join(posted); }

void copy_transport::exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) {
  self_.streams.backend()->refuse_capture(op.name);
  fabric_->board.exchange_records(me_, op, group, mine, all);
}

void copy_transport::abandon() noexcept {
  fabric_->board.abandon(me_);
  self_.streams.rejoin_capture();
  fabric_->drain();
}

std::unique_ptr<stream_timer> copy_transport::make_timer() { return self_.streams.make_timer(); }

void copy_transport::require_one_capture(const operation& op, const device_group& group) const {
  for (const int id : group.members) {
    require(fabric_->stations[id].posting_in == self_.posting_in, op.name, ": devices ", me_, " and ", id,
            " are linked by copies, so they must be in the same capture or in none; capture them with meshax::graph");
  }
}

void copy_transport::learn_sources(const operation& op, std::span<const transfer> transfers) {
  const auto note = [this](index_t i, const std::byte* source) { sources_[i] = source; };
  sources_.resize(transfers.size());
  handshake_.assign(transfers.begin(), transfers.end());
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    handshake_[i].land = note;
    handshake_[i].cookie = static_cast<index_t>(i);
  }
  fabric_->board.complete(me_, op, handshake_);
}

void copy_transport::enqueue_receives(std::span<const transfer> transfers) {
  const cudaStream_t stream = self_.streams.communication();
  // Even with nothing to receive, the stream must enter the capture before the compute stream can wait for it.
  bool any = self_.posting_in && !transfers.empty();
  if (any) wait_for_event(stream, self_.streams.ready());
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    const transfer& t = transfers[i];
    if (t.sends || t.bytes == 0) continue;
    if (!std::exchange(any, true)) wait_for_event(stream, self_.streams.ready());
    const stream_pair& sender = fabric_->stations[t.peer].streams;
    wait_for_event(stream, sender.ready());
    enqueue_copy(t, sources_[i], *sender.backend());
  }
  if (any) record_event(self_.copied, stream);
}

void copy_transport::enqueue_copy(const transfer& t, const std::byte* source, const gpu_backend& sender) const {
  const cudaStream_t stream = self_.streams.communication();
  const int here = self_.streams.backend()->ordinal();
  // A pool of the caller's may be closed to this GPU, but a capture has no other call to try.
  if (sender.is_open_to(here) && (sender.has_own_pool() || sender.ordinal() == here || self_.posting_in)) {
    check_cuda(cudaMemcpyAsync(t.data, source, t.bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
  } else {
    require(!self_.posting_in, "a copy between GPUs without peer access cannot be captured in a CUDA graph");
    check_cuda(cudaMemcpyPeerAsync(t.data, here, source, sender.ordinal(), t.bytes, stream), "cudaMemcpyPeerAsync");
  }
}

}  // namespace meshax::detail
