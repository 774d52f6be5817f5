#pragma once

#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/stream_pair.hpp>
#include <meshax/backend/in_process/switchboard.hpp>

namespace meshax::detail {

/// What the devices of a copy_transport share.
struct copy_fabric {
  struct station {
    explicit station(std::shared_ptr<gpu_backend> backend) : streams(std::move(backend)) {}

    stream_pair streams;
    owned_event copied = make_event();
    capture posting_in;
  };

  explicit copy_fabric(device_threads& members) : threads(members), board(members) {}
  copy_fabric(const copy_fabric&) = delete;
  copy_fabric& operator=(const copy_fabric&) = delete;
  ~copy_fabric() { drain(); }

  /// Copies wait only for work that is already enqueued, so this ends.
  void drain() const noexcept {
    const beside_captures scope;
    for (const station& s : stations) ignore_cuda(cudaStreamSynchronize(s.streams.uncaptured()));
  }

  device_threads& threads;
  switchboard board;
  std::deque<station> stations;
};

/// Links one process's devices with cudaMemcpyAsync, on the receiver's communication stream. Unlike NCCL it allows
/// several devices on one GPU.
class copy_transport final : public gpu_transport {
 public:
  copy_transport(std::shared_ptr<copy_fabric> fabric, int me)
      : fabric_(std::move(fabric)), self_(fabric_->stations[me]), me_(me) {}

  ticket post(const operation& op, const device_group& group, std::span<const transfer> transfers) override {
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

  void join(ticket posted) override { self_.streams.join(posted); }

  void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) override {
    self_.streams.backend()->refuse_capture(op.name);
    fabric_->board.exchange_records(me_, op, group, mine, all);
  }

  void abandon() noexcept override {
    fabric_->board.abandon(me_);
    self_.streams.rejoin_capture();
    fabric_->drain();
  }

  std::unique_ptr<stream_timer> make_timer() override { return self_.streams.make_timer(); }

  bool needs_one_graph() const override { return true; }

 private:
  void require_one_capture(const operation& op, const device_group& group) const {
    for (const int id : group.members) {
      require(fabric_->stations[id].posting_in == self_.posting_in, op.name, ": devices ", me_, " and ", id,
              " are linked by copies, so they must be in the same capture or in none; capture them with meshax::graph");
    }
  }

  void learn_sources(const operation& op, std::span<const transfer> transfers) {
    const auto note = [this](index_t i, const std::byte* source) { sources_[i] = source; };
    sources_.resize(transfers.size());
    handshake_.assign(transfers.begin(), transfers.end());
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      handshake_[i].land = note;
      handshake_[i].cookie = static_cast<index_t>(i);
    }
    fabric_->board.complete(me_, op, handshake_);
  }

  void enqueue_receives(std::span<const transfer> transfers) {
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

  /// Without access to the sender's pool, only the call that names both GPUs finds a route.
  void enqueue_copy(const transfer& t, const std::byte* source, const gpu_backend& sender) const {
    const cudaStream_t stream = self_.streams.communication();
    const int here = self_.streams.backend()->ordinal();
    if (sender.is_open_to(here)) {
      check_cuda(cudaMemcpyAsync(t.data, source, t.bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
    } else {
      require(!self_.posting_in, "a copy between GPUs without peer access cannot be captured in a CUDA graph");
      check_cuda(cudaMemcpyPeerAsync(t.data, here, source, sender.ordinal(), t.bytes, stream), "cudaMemcpyPeerAsync");
    }
  }

  std::shared_ptr<copy_fabric> fabric_;
  copy_fabric::station& self_;
  int me_;
  std::vector<transfer> handshake_;
  std::vector<const std::byte*> sources_;
};

}  // namespace meshax::detail
