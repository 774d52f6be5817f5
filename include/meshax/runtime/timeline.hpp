#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

/// A CPU device's thread is its compute stream, so it has no host lane.
enum class lane { host, compute, communication };

inline std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Tells when a GPU's streams pass given points, and shows ranges to the vendor's profiler.
class stream_timer {
 public:
  virtual ~stream_timer() = default;

  /// Enqueues a mark. It cannot throw, since scopes end in destructors: a failure comes out in `times`.
  virtual std::int64_t mark(lane stream) noexcept = 0;

  /// When each mark so far was passed, on the scale of now_ns. Blocks.
  virtual std::vector<std::int64_t> times(watchdog watch) = 0;

  virtual void push_range(const std::string& name) noexcept = 0;
  virtual void pop_range() noexcept = 0;
};

struct trace_span {
  lane where = lane::host;
  std::string name;
  std::int64_t start = 0;
  std::int64_t stop = -1;
  std::string details{};   // members of a JSON object
  std::int64_t ready = 0;  // of a transfer: when the compute stream let it begin
};

/// What one device did, and when. Only the device's thread uses it. Until `resolved`, the spans of a GPU's streams hold
/// marks in place of times.
class timeline {
 public:
  /// `timer` is null on a CPU.
  timeline(std::unique_ptr<stream_timer> timer, std::size_t most_spans)
      : timer_(std::move(timer)), most_spans_(most_spans) {}

  bool has_streams() const { return timer_ != nullptr; }
  std::uint64_t dropped() const { return dropped_; }

  /// Scopes nest. Returns what `close` needs.
  std::size_t open(std::string_view name) {
    const std::size_t first = has_room(timer_ ? 2 : 1) ? spans_.size() : none;
    if (first != none) {
      spans_.push_back({lane::compute, std::string(name), stamp(lane::compute)});
      if (timer_) spans_.push_back({lane::host, std::string(name), now_ns()});
    }
    if (timer_) timer_->push_range(std::string(name));
    return first;
  }

  void close(std::size_t first) noexcept {
    if (timer_) timer_->pop_range();
    if (first == none) return;
    spans_[first].stop = stamp(lane::compute);
    if (timer_) spans_[first + 1].stop = now_ns();
  }

  /// Records a transfer. `post()` starts it and returns its ticket, or zero if there was none after all.
  template <class Post>
  void transfer(std::string_view name, std::string details, const Post& post) {
    if (!has_room(1)) return void(post());
    trace_span span{lane::communication, std::string(name),   stamp(lane::communication), -1,
                    std::move(details),  stamp(lane::compute)};
    const std::uint64_t posted = post();
    if (posted == 0) return;
    if (timer_) {
      span.stop = stamp(lane::communication);
    } else {
      in_flight_.push_back({posted, spans_.size()});
    }
    spans_.push_back(std::move(span));
  }

  /// A CPU's transport may say when each message of a post finished. Otherwise the post counts until it is joined.
  void note_finished(std::uint64_t posted, std::int64_t time) {
    for (const flight& f : in_flight_) {
      if (f.posted == posted) spans_[f.span].stop = std::max(spans_[f.span].stop, time);
    }
  }

  void note_joined(std::uint64_t posted) {
    for (; !in_flight_.empty() && in_flight_.front().posted <= posted; in_flight_.pop_front()) {
      if (std::int64_t& stop = spans_[in_flight_.front().span].stop; stop < 0) stop = now_ns();
    }
  }

  /// The spans so far, in nanoseconds. Blocks until the streams have passed them.
  std::vector<trace_span> resolved(watchdog watch) const {
    const std::vector<std::int64_t> times = timer_ ? timer_->times(watch) : std::vector<std::int64_t>{};
    std::vector<trace_span> result(spans_.begin(), spans_.end());
    std::int64_t link_free = 0;
    for (trace_span& span : result) {
      if (timer_ && span.where != lane::host) {
        for (std::int64_t* mark : {&span.start, &span.stop, &span.ready}) *mark = times[*mark];
      }
      if (span.stop < 0) span.stop = now_ns();  // a transfer that failed
      // Like a stream, the lane shows one post at a time.
      if (span.where == lane::communication) span.start = std::max({span.start, span.ready, link_free});
      span.stop = std::max(span.start, span.stop);
      if (span.where == lane::communication) link_free = span.stop;
    }
    return result;
  }

 private:
  static constexpr std::size_t none = ~std::size_t{0};

  struct flight {
    std::uint64_t posted;
    std::size_t span;
  };

  std::int64_t stamp(lane where) noexcept { return timer_ ? timer_->mark(where) : now_ns(); }

  bool has_room(std::size_t count) {
    if (dropped_ == 0 && spans_.size() + count <= most_spans_) return true;
    dropped_ += count;
    return false;
  }

  std::unique_ptr<stream_timer> timer_;
  std::size_t most_spans_;
  std::uint64_t dropped_ = 0;
  std::deque<trace_span> spans_;
  std::deque<flight> in_flight_;
};

/// A span for the length of a scope, if there is a timeline.
class traced {
 public:
  traced(timeline* line, std::string_view name) : line_(line) {
    if (line_ != nullptr) [[unlikely]]
      open(name);
  }
  traced(const traced&) = delete;
  traced& operator=(const traced&) = delete;
  ~traced() {
    if (line_ != nullptr) [[unlikely]]
      close();
  }

 private:
  [[gnu::cold, gnu::noinline]] void open(std::string_view name) { first_ = line_->open(name); }
  [[gnu::cold, gnu::noinline]] void close() noexcept { line_->close(first_); }

  timeline* line_;
  std::size_t first_ = 0;
};

}  // namespace meshax::detail
