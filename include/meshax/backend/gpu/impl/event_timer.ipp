#pragma once

#include <cmath>

#include <meshax/backend/gpu/event_timer.hpp>

namespace meshax::detail {

event_timer::event_timer(cudaStream_t compute, cudaStream_t communication)
    : compute_(compute), communication_(communication) {
  mark(lane::compute);
  check_marks();
  check_cuda(cudaEventSynchronize(marks_[0].get()), "cudaEventSynchronize");
  times_.push_back(now_ns());
}

std::int64_t event_timer::mark(lane stream) noexcept {
  if (failure_ != cudaSuccess) return 0;
  // A captured event has no time, so captured work gets spans of no length.
  if (capture_or_none(compute_)) return static_cast<std::int64_t>(marks_.size()) - 1;
  cudaEvent_t event = nullptr;
  failure_ = cudaEventCreateWithFlags(&event, cudaEventDefault);
  if (failure_ == cudaSuccess) {
    marks_.emplace_back(event);
    failure_ = cudaEventRecord(event, stream == lane::compute ? compute_ : communication_);
  }
  ignore_cuda(failure_);
  return static_cast<std::int64_t>(marks_.size()) - 1;
}

std::vector<std::int64_t> event_timer::times(watchdog watch) {
  check_marks();
  const beside_captures scope;
  while (times_.size() < marks_.size()) {
    const owned_event& event = marks_[times_.size()];
    poll_until([&] { return has_passed(event); }, watch);
    float ms = 0;
    check_cuda(cudaEventElapsedTime(&ms, marks_[anchor_].get(), event.get()), "cudaEventElapsedTime");
    times_.push_back(times_[anchor_] + std::llround(double{ms} * 1e6));
    // A float has too few digits for microseconds over minutes.
    if (ms > 100) anchor_ = times_.size() - 1;
  }
  return times_;
}

void event_timer::check_marks() const { check_cuda(failure_, "recording an event for the trace"); }

}  // namespace meshax::detail
