#pragma once

// CCCL's stream-ordered memory resources, known by their shape. Its own concepts are experimental before 3.1, and their
// header is slow to compile.

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>

#include <meshax/backend/gpu/gpu_memory.hpp>
#include <meshax/backend/gpu/stream.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax {
namespace detail {

/// As CCCL spells it from 3.1 on.
template <class R>
concept takes_stream_first = requires(R& resource, ::cuda::stream_ref stream, void* data, std::size_t size) {
  { resource.allocate(stream, size, size) } -> std::same_as<void*>;
  resource.deallocate(stream, data, size, size);
};

template <class R>
concept takes_stream_last = requires(R& resource, ::cuda::stream_ref stream, void* data, std::size_t size) {
  { resource.allocate_async(size, size, stream) } -> std::same_as<void*>;
  resource.deallocate_async(data, size, size, stream);
};

}  // namespace detail

namespace gpu {

/// A source of GPU memory for `device_options::gpu_allocator`. It has `allocate(stream, bytes, alignment)` and
/// `deallocate(stream, pointer, bytes, alignment)`, or `allocate_async` and `deallocate_async` with the stream last.
template <class R>
concept memory_resource = detail::takes_stream_first<R> || detail::takes_stream_last<R>;

}  // namespace gpu

namespace detail {

template <class Resource>
constexpr bool gpu_memory::serves() {
  static_assert(gpu::memory_resource<Resource>,
                "meshax: gpu_allocator must return a gpu::memory_resource, or a pointer to one, with "
                "allocate(stream, bytes, alignment) and deallocate(stream, pointer, bytes, alignment)");
  return gpu::memory_resource<Resource>;
}

template <class Make>
class gpu_memory::adapter final : public gpu_memory {
 public:
  adapter(std::shared_ptr<const Make> make, int id) : resource_(std::move(make), id) {}

  std::byte* allocate(cudaStream_t stream, std::size_t bytes) override {
    return checked_allocation(
        bytes, [&] { return static_cast<std::byte*>(take(stream, bytes)); },
        [&](std::byte* data) { deallocate(stream, data, bytes); });
  }

  void deallocate(cudaStream_t stream, std::byte* data, std::size_t bytes) noexcept override {
    ignoring_exceptions([&] { give_back(stream, data, bytes); });
  }

 private:
  static constexpr bool stream_first = takes_stream_first<typename held_resource<Make>::type>;

  void* take(::cuda::stream_ref stream, std::size_t bytes) {
    if constexpr (stream_first) {
      return resource_.get().allocate(stream, bytes, allocation_alignment);
    } else {
      return resource_.get().allocate_async(bytes, allocation_alignment, stream);
    }
  }

  void give_back(::cuda::stream_ref stream, void* data, std::size_t bytes) {
    if constexpr (stream_first) {
      resource_.get().deallocate(stream, data, bytes, allocation_alignment);
    } else {
      resource_.get().deallocate_async(data, bytes, allocation_alignment, stream);
    }
  }

  held_resource<Make> resource_;
};

}  // namespace detail
}  // namespace meshax
