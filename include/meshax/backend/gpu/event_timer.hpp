#pragma once

#include <cuda_runtime.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#if defined(NVTX_VERSIONED_IDENTIFIER) && !defined(__clang__)
// g++ would inline NVTX's set-up into some sixty stubs, in every file.
extern "C" __attribute__((cold)) void NVTX_VERSIONED_IDENTIFIER(nvtxInitOnce)();
#endif
#endif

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
  MESHAX_INLINE event_timer(cudaStream_t compute, cudaStream_t communication);

  MESHAX_INLINE std::int64_t mark(lane stream) noexcept override;
  MESHAX_INLINE std::vector<std::int64_t> times(watchdog watch) override;

#if __has_include(<nvtx3/nvToolsExt.h>)
  void push_range(const std::string& name) noexcept override { nvtxRangePushA(name.c_str()); }
  void pop_range() noexcept override { nvtxRangePop(); }
#else
  void push_range(const std::string& /*name*/) noexcept override {}
  void pop_range() noexcept override {}
#endif

 private:
  MESHAX_INLINE void check_marks() const;

  cudaStream_t compute_;
  cudaStream_t communication_;
  std::vector<owned_event> marks_;
  std::vector<std::int64_t> times_;  // of the first marks
  std::size_t anchor_ = 0;
  cudaError_t failure_ = cudaSuccess;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/event_timer.ipp>
#endif
