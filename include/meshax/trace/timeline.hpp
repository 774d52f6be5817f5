#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/runtime/trace_hook.hpp>

namespace meshax::detail {

struct trace_span {
  lane where = lane::host;
  std::string name;
  std::int64_t start = 0;
  std::int64_t stop = -1;
  std::string details{};   // members of a JSON object
  std::int64_t ready = 0;  // of a transfer: when the compute stream let it begin
};

/// What one device did, and when. Of a stand-in's work it takes only the transfers. Until `resolved`, the spans of a
/// GPU's streams hold marks in place of times.
class timeline final : public trace_hook {
 public:
  /// `timer` is null on a CPU.
  timeline(std::unique_ptr<stream_timer> timer, std::size_t most_spans)
      : timer_(std::move(timer)), most_spans_(most_spans) {}

  bool has_streams() const { return timer_ != nullptr; }
  std::uint64_t dropped() const {
    const std::lock_guard lock(mutex_);
    return dropped_;
  }

  MESHAX_INLINE std::size_t open(std::string_view name) override;
  MESHAX_INLINE void close(std::size_t first) noexcept override;
  MESHAX_INLINE void record_post(const operation& op, const device_group& group, std::span<const transfer> transfers,
                                 function_ref<ticket()> start) override;
  MESHAX_INLINE void note_finished(ticket posted, std::int64_t time) override;
  MESHAX_INLINE void note_joined(ticket posted) override;

  /// The spans so far, in nanoseconds. Blocks until the streams have passed them.
  MESHAX_INLINE std::vector<trace_span> resolved(watchdog watch) const;

 private:
  static constexpr std::size_t none = ~std::size_t{0};

  struct flight {
    ticket posted;
    std::size_t span;
  };

  static MESHAX_INLINE std::string details_of(const device_group& group, std::span<const transfer> transfers);

  std::int64_t stamp(lane where) noexcept { return timer_ ? timer_->mark(where) : now_ns(); }

  MESHAX_INLINE bool has_room(std::size_t count);

  std::unique_ptr<stream_timer> timer_;
  std::size_t most_spans_;
  mutable std::mutex mutex_;  // guards the rest
  std::uint64_t dropped_ = 0;
  std::deque<trace_span> spans_;
  std::deque<flight> in_flight_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/trace/impl/timeline.ipp>
#endif
