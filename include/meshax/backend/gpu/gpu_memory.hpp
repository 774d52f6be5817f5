#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <span>

#include <meshax/backend/gpu/handles.hpp>
#include <meshax/runtime/allocator.hpp>

namespace meshax::detail {

/// Where a GPU device's blocks come from, in the order of a stream. One thread allocates or frees at a time.
class gpu_memory {
 public:
  // memory_resource.hpp has these two.
  template <class Make>
  class adapter;
  template <class Resource>
  static constexpr bool serves();

  gpu_memory() = default;
  gpu_memory(const gpu_memory&) = delete;
  gpu_memory& operator=(const gpu_memory&) = delete;
  virtual ~gpu_memory() = default;

  /// Throws `error` if it cannot.
  virtual std::byte* allocate(cudaStream_t stream, std::size_t bytes) = 0;
  virtual void deallocate(cudaStream_t stream, std::byte* data, std::size_t bytes) noexcept = 0;

  /// Gives the driver what is kept for reuse. Only frees that the host has seen finish count.
  virtual void release_unused() {}
};

/// A pool of the device's own, so that the default pool's settings stay the caller's. Its allocations and frees never
/// synchronise.
class gpu_pool final : public gpu_memory {
 public:
  /// `peers` may read and write its memory. Pool memory ignores cudaDeviceEnablePeerAccess.
  MESHAX_INLINE gpu_pool(int ordinal, std::span<const int> peers);

  MESHAX_INLINE std::byte* allocate(cudaStream_t stream, std::size_t bytes) override;
  MESHAX_INLINE void deallocate(cudaStream_t stream, std::byte* data, std::size_t bytes) noexcept override;
  MESHAX_INLINE void release_unused() override;

 private:
  owned_pool pool_;
};

/// A resource of the caller's, which may call cudaMalloc and cudaFree at any time. So it is made, called and destroyed
/// only with its GPU current, inside the gate, and where that cannot spoil a capture.
class guarded_memory final : public gpu_memory {
 public:
  MESHAX_INLINE guarded_memory(int ordinal, const allocator_option<gpu_memory>& allocator, int id);

  /// If a graph of the caller's still uses some of its memory, the resource stays too.
  MESHAX_INLINE ~guarded_memory() override;

  MESHAX_INLINE std::byte* allocate(cudaStream_t stream, std::size_t bytes) override;
  MESHAX_INLINE void deallocate(cudaStream_t stream, std::byte* data, std::size_t bytes) noexcept override;

 private:
  MESHAX_INLINE void guarded(function_ref<void()> f) const;

  int ordinal_;
  std::unique_ptr<gpu_memory> resource_;
  std::size_t blocks_ = 0;
};

/// The resource that `allocator` gives to device `id`, or null for a pool of the device's own.
MESHAX_INLINE std::unique_ptr<gpu_memory> callers_memory(int ordinal, const allocator_option<gpu_memory>& allocator,
                                                         int id);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/gpu_memory.ipp>
#endif
