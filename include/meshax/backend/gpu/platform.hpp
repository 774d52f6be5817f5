#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/scan.h>
#include <cuda_runtime.h>

#include <cuda/atomic>

#include <meshax/backend/gpu/copy_kernel.hpp>
#include <meshax/backend/gpu/gpu_backend.hpp>
#include <meshax/backend/gpu/kernel_launch.hpp>
#include <meshax/backend/gpu/memory_resource.hpp>
#include <meshax/backend/gpu/stream.hpp>

namespace meshax {
namespace detail {

class gpu_recording;

/// What code outside backend/ needs to run its kernels. All atomics are relaxed.
struct gpu_kernels {
  using warp = warp_group;

  static gpu_backend& of(device_backend& backend) { return static_cast<gpu_backend&>(backend); }

  template <class Body>
  static std::size_t shared_bytes_for() {
    return shared_bytes_left<Body>();
  }

  template <class T>
  MESHAX_HOST_DEVICE static T load(T& value) {
    return ::cuda::atomic_ref<T, ::cuda::thread_scope_device>(value).load(::cuda::memory_order_relaxed);
  }
  template <class T>
  MESHAX_HOST_DEVICE static T add(T& value, T amount) {
    return ::cuda::atomic_ref<T, ::cuda::thread_scope_device>(value).fetch_add(amount, ::cuda::memory_order_relaxed);
  }
  template <class T>
  MESHAX_HOST_DEVICE static T add_in_block(T& value, T amount) {
    return ::cuda::atomic_ref<T, ::cuda::thread_scope_block>(value).fetch_add(amount, ::cuda::memory_order_relaxed);
  }

  /// Adds one to the sum of the words. The threads of a warp that are here together with one sum make one atomic
  /// addition, and neighbouring warps take different words.
  template <std::size_t Words>
  MESHAX_DEVICE static void count(std::uint64_t (&words)[Words]) {
    std::uint64_t& value = words[static_cast<std::size_t>(gpu_thread::rank() / warp_threads) % Words];
    namespace groups = ::cooperative_groups;
    const groups::coalesced_group here = groups::coalesced_threads();
    const bool with_first = here.shfl(&value, 0) == &value;
    const int together = __popc(here.ballot(with_first));
    if (!with_first || here.thread_rank() == 0) add(value, static_cast<std::uint64_t>(with_first ? together : 1));
  }

  template <class T>
  MESHAX_HOST_DEVICE static void lower(T& value, T most) {
    ::cuda::atomic_ref<T, ::cuda::thread_scope_device>(value).fetch_min(most, ::cuda::memory_order_relaxed);
  }

  /// Returns what `value` held, which is `expected` if it now holds `desired`.
  template <class T>
  MESHAX_HOST_DEVICE static T compare_exchange(T& value, T expected, T desired) {
    ::cuda::atomic_ref<T, ::cuda::thread_scope_device>(value).compare_exchange_strong(expected, desired,
                                                                                      ::cuda::memory_order_relaxed);
    return expected;
  }

  template <class T>
  MESHAX_DEVICE static lane_count lanes_alike(T value, int bits, bool takes_part) {
    return count_lanes_alike(value, bits, takes_part);
  }

  /// The sum of the values of this lane and the lanes before it. The whole warp makes the call. CUB's scans would give
  /// nvcc a fifth more text to parse.
  template <class T>
  MESHAX_DEVICE static T sum_through_lane(T value) {
    namespace groups = ::cooperative_groups;
    return groups::inclusive_scan(groups::tiled_partition<warp_threads>(groups::this_thread_block()), value);
  }
};

}  // namespace detail

namespace gpu {

struct platform {
  using stream = gpu::stream;
  using kernels = detail::gpu_kernels;
  using recording = detail::gpu_recording;
  static constexpr bool on_host = false;

  static stream stream_of(detail::device_backend& backend) { return kernels::of(backend).stream(); }
  static void join_streams(detail::device_backend& backend, stream other, bool entering) {
    kernels::of(backend).memory().join_with(other, entering);
  }
};

}  // namespace gpu
}  // namespace meshax
