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
  MESHAX_INLINE capture open_post();

  /// The stream of the open post.
  cudaStream_t communication() const { return now_->stream.get(); }
  cudaStream_t uncaptured() const { return uncaptured_.stream.get(); }

  /// The compute stream's work at the latest mark_ready.
  const owned_event& ready() const { return now_->ready; }
  void mark_ready() { record_event(ready(), backend_->stream()); }

  ticket latest() const { return now_->posts | (now_ == &uncaptured_ ? 0 : in_capture); }

  /// A ticket for what the communication stream holds now.
  MESHAX_INLINE ticket close_post();

  /// An old ticket's event may have gone to a later one, which implies it.
  MESHAX_INLINE void join(ticket posted);

  /// Joins whatever has been captured, without which the capture could not end.
  MESHAX_INLINE void rejoin_capture() noexcept;

  /// For one of the latest `events` posts that were not captured.
  bool has_finished(ticket posted) const { return has_passed(uncaptured_.passed[posted % events]); }

  MESHAX_INLINE std::unique_ptr<stream_timer> make_timer() const;

 private:
  static constexpr ticket in_capture = ticket{1} << 63;

  struct track {
    MESHAX_INLINE track();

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
MESHAX_INLINE void enqueue_together(device_threads& threads, const operation& op, const device_group& group,
                                    function_ref<void()> enqueue);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/stream_pair.ipp>
#endif
