#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <meshax/backend/gpu/gpu_memory.hpp>
#include <meshax/backend/gpu/handles.hpp>
#include <meshax/backend/gpu/ordered_memory.hpp>
#include <meshax/backend/gpu/pinned_memory.hpp>
#include <meshax/backend/gpu/pointer_checks.hpp>
#include <meshax/core/group.hpp>
#include <meshax/primitives/grid_stride.hpp>
#include <meshax/runtime/deadline.hpp>
#include <meshax/runtime/device_backend.hpp>
#include <meshax/runtime/executor.hpp>

namespace meshax::detail {

// The host's part of the GPU back end needs no CUDA compiler, and so serves every architecture once it is compiled.
// Its kernels come from the caller's file, which includes platform.hpp.

class gpu_backend;

template <class Body>
cudaError_t launch_kernel(launch_shape shape, cudaStream_t stream, const Body& body);

using copy_launcher = void (*)(gpu_backend&, const strided_copy&);

/// A GPU's compute stream and memory. Whatever may synchronise implicitly, which beside a waiting NCCL kernel could
/// deadlock, it does with a gate_pass.
class gpu_backend final : public device_backend {
 public:
  /// `ordinal` is current. `peers` are the GPUs that may read and write this one's memory. `callers` is null for a pool
  /// of its own.
  MESHAX_INLINE gpu_backend(int ordinal, std::span<const int> peers, copy_launcher launch_copy,
                            std::unique_ptr<gpu_memory> callers = nullptr);

  cudaStream_t stream() const { return compute_.get(); }

  int ordinal() const { return ordinal_; }
  int multiprocessors() const { return multiprocessors_; }

  ordered_memory& memory() { return memory_; }

  bool has_own_pool() const { return has_own_pool_; }

  /// Whether GPU `other` can address this one's memory. A pool of the caller's may still deny it.
  bool is_open_to(int other) const { return other == ordinal_ || std::ranges::count(open_to_, other) != 0; }

  /// Enough blocks to fill this GPU several times.
  index_t most_blocks() const { return index_t{multiprocessors_} * 32; }

  /// A grid for a loop over `items` that strides by the grid's size.
  launch_shape grid_for(index_t items) const { return grid_of(items, most_blocks()); }

  /// For a caller's function or argument that a kernel is about to get.
  template <class T>
  void check_members(const T& value) const {
    check_member_views(value, stream());
  }

  template <class Body>
  void launch(launch_shape shape, const Body& body) {
    check_cuda(launch_kernel(shape, stream(), body), "cudaLaunchKernelEx");
  }

  MESHAX_INLINE std::string name() const override;
  bool on_host() const override { return false; }

  MESHAX_INLINE void as_current(function_ref<void()> f) override;
  MESHAX_INLINE void make_current() override;
  MESHAX_INLINE std::byte* allocate(std::size_t bytes) override;
  MESHAX_INLINE void deallocate(std::byte* data, std::size_t bytes) noexcept override;
  MESHAX_INLINE std::byte* allocate_lasting(std::size_t bytes) override;
  MESHAX_INLINE void deallocate_lasting(std::byte* data, std::size_t bytes) noexcept override;
  MESHAX_INLINE void release_unused_memory(watchdog watch) override;
  MESHAX_INLINE void refuse_capture(std::string_view what) const override;
  MESHAX_INLINE bool is_captured() const override;
  MESHAX_INLINE void check_pointer(const std::byte* data) const override;
  MESHAX_INLINE void fill(std::byte* data, std::uint8_t value, std::size_t bytes) override;
  MESHAX_INLINE void copy(const strided_copy& plan) override;
  MESHAX_INLINE const std::byte* preview(std::size_t slot, const std::byte* from) override;
  MESHAX_INLINE void upload(std::byte* to, const std::byte* host, std::size_t bytes, watchdog watch) override;
  MESHAX_INLINE void download(std::byte* host, const std::byte* from, std::size_t bytes, watchdog watch) override;
  MESHAX_INLINE void synchronize(watchdog watch) override;

 private:
  static constexpr std::size_t pinned_bytes = std::size_t{128} << 10;

  /// Those of `peers` that can address the memory of GPU `ordinal`, other than itself.
  static MESHAX_INLINE std::vector<int> reaching(int ordinal, std::span<const int> peers);

  MESHAX_INLINE void enqueue_copy(std::byte* to, const std::byte* from, std::size_t bytes, cudaMemcpyKind kind);

  /// A copy with pageable memory may block inside CUDA, where no deadline reaches, so it starts on an idle stream.
  MESHAX_INLINE void copy_with_host(std::byte* to, const std::byte* from, std::size_t bytes, cudaMemcpyKind kind,
                                    watchdog watch);

  int ordinal_;
  copy_launcher launch_copy_;
  int multiprocessors_ = 0;
  std::vector<int> open_to_;
  bool has_own_pool_;
  std::atomic<index_t> lasting_dropped_ = 0;  // bytes that the pool keeps of tables that have gone
  std::unique_ptr<gpu_memory> source_;
  owned_stream compute_;
  pinned_memory pinned_;
  ordered_memory memory_;  // last, so that its wait for the stream comes before the rest is destroyed
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/gpu_backend.ipp>
#endif
