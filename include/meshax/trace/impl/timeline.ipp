#pragma once

#include <chrono>

#include <meshax/runtime/later_rounds.hpp>
#include <meshax/trace/timeline.hpp>

namespace meshax::detail {

std::size_t timeline::open(std::string_view name) {
  if (later_rounds::is_stand_in()) return none;
  const std::lock_guard lock(mutex_);
  const std::size_t first = has_room(timer_ ? 2 : 1) ? spans_.size() : none;
  if (first != none) {
    spans_.push_back({lane::compute, std::string(name), stamp(lane::compute)});
    if (timer_) spans_.push_back({lane::host, std::string(name), now_ns()});
  }
  if (timer_) timer_->push_range(std::string(name));
  return first;
}

void timeline::close(std::size_t first) noexcept {
  if (timer_) timer_->pop_range();
  if (first == none) return;
  const std::lock_guard lock(mutex_);
  spans_[first].stop = stamp(lane::compute);
  if (timer_) spans_[first + 1].stop = now_ns();
}

void timeline::record_post(const operation& op, const device_group& group, std::span<const transfer> transfers,
                           function_ref<ticket()> start) {
  std::string details = details_of(group, transfers);
  const traced posting(this, concat("post ", op.name));
  std::unique_lock lock(mutex_);
  const bool fits = has_room(1);
  lock.unlock();
  if (!fits) return void(start());
  trace_span span{lane::communication, std::string(op.name), stamp(lane::communication), -1,
                  std::move(details),  stamp(lane::compute)};
  const ticket posted = start();
  if (posted == 0) return;
  lock.lock();
  if (timer_) {
    span.stop = stamp(lane::communication);
  } else {
    in_flight_.push_back({posted, spans_.size()});
  }
  spans_.push_back(std::move(span));
}

void timeline::note_finished(ticket posted, std::int64_t time) {
  const std::lock_guard lock(mutex_);
  for (const flight& f : in_flight_) {
    if (f.posted == posted) spans_[f.span].stop = std::max(spans_[f.span].stop, time);
  }
}

void timeline::note_joined(ticket posted) {
  const std::lock_guard lock(mutex_);
  for (; !in_flight_.empty() && in_flight_.front().posted <= posted; in_flight_.pop_front()) {
    if (std::int64_t& stop = spans_[in_flight_.front().span].stop; stop < 0) stop = now_ns();
  }
}

std::vector<trace_span> timeline::resolved(watchdog watch) const {
  const std::vector<std::int64_t> times = timer_ ? timer_->times(watch) : std::vector<std::int64_t>{};
  const std::lock_guard lock(mutex_);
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

std::string timeline::details_of(const device_group& group, std::span<const transfer> transfers) {
  std::string details = concat("\"devices\":", group.size());
  for (const bool sends : {true, false}) {
    std::uint64_t bytes = 0;
    std::string peers;
    for (const transfer& t : transfers) {
      if (t.sends != sends) continue;
      bytes += t.bytes;
      peers += concat(peers.empty() ? "" : ",", t.peer);
    }
    if (peers.empty()) continue;
    details += concat(sends ? ",\"sent\":" : ",\"received\":", bytes, sends ? ",\"to\":[" : ",\"from\":[", peers, "]");
  }
  return details;
}

bool timeline::has_room(std::size_t count) {
  if (dropped_ == 0 && spans_.size() + count <= most_spans_) return true;
  dropped_ += count;
  return false;
}

}  // namespace meshax::detail
