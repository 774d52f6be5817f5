#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include <meshax/backend/gpu/event_timer.hpp>
#include <meshax/backend/gpu/gpu_backend.hpp>
#include <meshax/runtime/device_threads.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// A communication stream, and the events that order it with the compute stream. Posts that are being captured get a
/// second such set, so that other threads may query the first at any time.
class stream_pair {
 public:
  static constexpr std::size_t events = 8;

  /// The backend's GPU is current.
  explicit stream_pair(std::shared_ptr<gpu_backend> backend) : backend_(std::move(backend)) {}

  const std::shared_ptr<gpu_backend>& backend() const { return backend_; }

  /// Every post starts here. Returns the capture that it will be in.
  capture open_post() {
    const capture current = capture_on(backend_->stream());
    if (current && !captured_) captured_ = std::make_unique<track>();
    now_ = current ? captured_.get() : &uncaptured_;
    if (std::exchange(now_->capture_id, current.id) != current.id) now_->joined = now_->posts;
    return current;
  }

  /// The stream of the open post.
  cudaStream_t communication() const { return now_->stream.get(); }
  cudaStream_t uncaptured() const { return uncaptured_.stream.get(); }

  /// The compute stream's work at the latest mark_ready.
  const owned_event& ready() const { return now_->ready; }
  void mark_ready() { record_event(ready(), backend_->stream()); }

  ticket latest() const { return now_->posts | (now_ == &uncaptured_ ? 0 : in_capture); }

  /// A ticket for what the communication stream holds now.
  ticket close_post() {
    record_event(now_->passed[(now_->posts + 1) % events], communication());
    ++now_->posts;
    return latest();
  }

  /// An old ticket's event may have gone to a later one, which implies it.
  void join(ticket posted) {
    track& from = (posted & in_capture) == 0 ? uncaptured_ : *captured_;
    posted &= ~in_capture;
    if (posted <= from.joined) return;
    require(capture_on(backend_->stream()).id == from.capture_id,
            "a collective cannot be half captured in a CUDA graph; start it and wait for it within the same capture");
    wait_for_event(backend_->stream(), from.passed[posted % events]);
    from.joined = posted;
  }

  /// Joins whatever has been captured, without which the capture could not end.
  void rejoin_capture() noexcept {
    if (!captured_ || !capture_or_none(captured_->stream.get())) return;
    ignore_cuda(cudaEventRecord(captured_->ready.get(), captured_->stream.get()));
    ignore_cuda(cudaStreamWaitEvent(backend_->stream(), captured_->ready.get(), 0));
  }

  /// For one of the latest `events` posts that were not captured.
  bool has_finished(ticket posted) const { return has_passed(uncaptured_.passed[posted % events]); }

  std::unique_ptr<stream_timer> make_timer() const {
    return std::make_unique<event_timer>(backend_->stream(), uncaptured());
  }

 private:
  static constexpr ticket in_capture = ticket{1} << 63;

  struct track {
    track() {
      for (owned_event& event : passed) event = make_event();
    }

    owned_stream stream = make_stream(true);
    owned_event ready = make_event();
    std::array<owned_event, events> passed;
    ticket posts = 0;
    ticket joined = 0;
    std::uint64_t capture_id = 0;
  };

  std::shared_ptr<gpu_backend> backend_;
  track uncaptured_;
  std::unique_ptr<track> captured_;
  track* now_ = &uncaptured_;
};

/// A link between GPUs.
class gpu_transport : public transport {
 public:
  /// Whether it orders one device's streams after another's, so that all must be in the same capture.
  virtual bool needs_one_graph() const = 0;

  /// Calls `launch`, which puts a graph with this link's transfers on the compute stream. Collective.
  virtual void launch_graph(function_ref<void()> launch) { launch(); }
};

/// Calls `enqueue` on all of a group's threads or on none, and returns on each only when all have returned. So no
/// thread goes on to something that synchronises its GPU while a transfer still waits for a peer to enqueue its half.
inline void enqueue_together(device_threads& threads, const operation& op, const device_group& group,
                             function_ref<void()> enqueue) {
  const int me = group.members[group.me];
  threads.meet(me, group.members, [&] { return concat("waiting in ", op, " for the rest of its group"); });
  try {
    enqueue();
  } catch (...) {
    threads.part(me, group.members, true);
    throw;
  }
  if (threads.part(me, group.members, false)) throw run_aborted{};
}

}  // namespace meshax::detail
