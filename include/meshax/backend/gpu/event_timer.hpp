#pragma once

#include <cuda_runtime.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#if defined(NVTX_VERSIONED_IDENTIFIER) && !defined(__clang__)
// g++ would inline NVTX's set-up into some sixty stubs, in every file.
extern "C" __attribute__((cold)) void NVTX_VERSIONED_IDENTIFIER(nvtxInitOnce)();
#endif
#endif

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <meshax/backend/gpu/graph/capture.hpp>
#include <meshax/runtime/deadline.hpp>
#include <meshax/runtime/stream_timer.hpp>

namespace meshax::detail {

/// Times a device's two streams with events, which are read only when the trace is.
class event_timer final : public stream_timer {
 public:
  /// The streams' GPU is current, and the compute stream is idle.
  event_timer(cudaStream_t compute, cudaStream_t communication) : compute_(compute), communication_(communication) {
    mark(lane::compute);
    check_marks();
    check_cuda(cudaEventSynchronize(marks_[0].get()), "cudaEventSynchronize");
    times_.push_back(now_ns());
  }

  std::int64_t mark(lane stream) noexcept override {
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

  std::vector<std::int64_t> times(watchdog watch) override {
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

#if __has_include(<nvtx3/nvToolsExt.h>)
  void push_range(const std::string& name) noexcept override { nvtxRangePushA(name.c_str()); }
  void pop_range() noexcept override { nvtxRangePop(); }
#else
  void push_range(const std::string& /*name*/) noexcept override {}
  void pop_range() noexcept override {}
#endif

 private:
  void check_marks() const { check_cuda(failure_, "recording an event for the trace"); }

  cudaStream_t compute_;
  cudaStream_t communication_;
  std::vector<owned_event> marks_;
  std::vector<std::int64_t> times_;  // of the first marks
  std::size_t anchor_ = 0;
  cudaError_t failure_ = cudaSuccess;
};

}  // namespace meshax::detail
