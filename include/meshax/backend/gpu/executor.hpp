#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <memory>

#include <meshax/backend/gpu/caller_stream.hpp>
#include <meshax/backend/gpu/graph/capture.hpp>
#include <meshax/backend/gpu/graph/postponed_cleanup.hpp>
#include <meshax/backend/gpu/handles.hpp>
#include <meshax/backend/gpu/kernel_launch.hpp>
#include <meshax/backend/gpu/pointer_checks.hpp>
#include <meshax/backend/gpu/stream.hpp>
#include <meshax/runtime/executor.hpp>
#include <meshax/runtime/handover.hpp>

namespace meshax {
namespace detail {

class gpu_executor;

/// It keeps the GPU's number because the default stream's handle means that of whichever GPU is current.
struct stream_deleter {
  caller_stream stream;
  int ordinal = 0;
  bool from_capture = false;

  void operator()(std::byte* data) const {
    const auto free_on = [data](cudaStream_t on) { ignore_cuda(cudaFreeAsync(data, on)); };
    try {
      // A capture can free only what a capture has allocated.
      if (from_capture) {
        const current_gpu scope(ordinal);
        if (capture_or_none(stream.get())) return free_on(stream.get());
      }
    } catch (const error&) {
      return;  // CUDA has failed.
    }
    postponed::when_uncaptured(ordinal, stream, free_on);
  }
};

}  // namespace detail

namespace gpu {

/// A dense row-major array in GPU memory: what vmap returns when it has no mesh. It is freed in the order of the stream
/// that computed it, so that stream must outlive it.
template <element T, std::size_t Rank>
class device_array {
 public:
  using value_type = T;
  static constexpr std::size_t rank = Rank;
  static constexpr detail::memory_space space = detail::memory_space::device;

  index_t extent(int d) const { return shape_[detail::checked_dimension(d, shape_.rank)]; }
  index_t size() const { return shape_.product(); }

  /// The stream that computed it, on which a map that is given no other goes on.
  gpu::stream stream() const { return state_.get_deleter().stream.get(); }

  T* data() & { return elements(); }
  const T* data() const& { return elements(); }
  void data() const&& = delete;

  auto view() & { return detail::make_view<Rank>(data(), shape_); }
  auto view() const& { return detail::make_view<Rank>(data(), shape_); }
  void view() const&& = delete;  // The view would outlive the array; name the array first.

 private:
  friend detail::array_handover<device_array>;
  friend detail::gpu_executor;

  device_array(const detail::dims& shape, cudaStream_t on)
      : shape_(shape), state_(nullptr, {detail::caller_stream(on)}) {
    state_.get_deleter().from_capture = static_cast<bool>(detail::capture_on(on));
    detail::check_cuda(cudaGetDevice(&state_.get_deleter().ordinal), "cudaGetDevice");
    const std::size_t bytes = detail::byte_size(shape, sizeof(T));
    void* memory = nullptr;
    if (bytes != 0) detail::check_cuda(cudaMallocAsync(&memory, bytes, on), "cudaMallocAsync");
    state_.reset(static_cast<std::byte*>(memory));
  }

  /// For to_host.
  friend void download_whole(const device_array& array, T* host) {
    const cudaStream_t on = array.stream();
    const detail::current_gpu scope(array.state_.get_deleter().ordinal);
    detail::refuse_capture_on(on, "to_host");
    detail::postponed::resume(on);
    if (array.size() == 0) return;
    detail::check_cuda(cudaMemcpyAsync(host, array.data(), array.size() * sizeof(T), cudaMemcpyDeviceToHost, on),
                       "cudaMemcpyAsync");
    detail::check_cuda(cudaStreamSynchronize(on), "cudaStreamSynchronize");
  }

  T* elements() const { return reinterpret_cast<T*>(state_.get()); }

  detail::dims shape_;
  std::unique_ptr<std::byte, detail::stream_deleter> state_;
};

}  // namespace gpu

namespace detail {

/// The caller's stream, on the current GPU.
class gpu_executor {
 public:
  static constexpr bool on_host = false;

  explicit gpu_executor(gpu::stream stream = {}) : stream_(stream) {
    // Unlike a launch, asking leaves the capture of a blocking stream intact.
    if (is_legacy(stream)) capture_on(stream);
    require(being_captured() == nullptr || static_cast<bool>(capture_on(stream)),
            "a map on a stream outside the graph, such as the default stream, cannot be captured in a CUDA graph; "
            "give it the device's stream");
    postponed::resume(stream);
  }

  /// For a map that was given no stream: that of its device_arrays, or else the default stream.
  template <class... Arguments>
  static gpu_executor inherited_from(const Arguments&... arguments) {
    const stream_deleter* first = nullptr;
    for (const stream_deleter* owner : {owner_of(arguments)...}) {
      if (owner == nullptr) continue;
      if (first == nullptr) first = owner;
      require(owner->ordinal == current_ordinal(), "the array lies on GPU ", owner->ordinal, " and GPU ",
              current_ordinal(), " is current; call cudaSetDevice first");
      require(owner->stream.get() == first->stream.get(),
              "the arrays were computed on different streams; order those, and give the map one of them");
    }
    return gpu_executor(first == nullptr ? nullptr : first->stream.get());
  }

  static int current_ordinal() {
    int ordinal = 0;
    check_cuda(cudaGetDevice(&ordinal), "cudaGetDevice");
    return ordinal;
  }

  gpu::stream stream() const { return stream_; }

  void check_pointer(const std::byte* data) const {
    require(!is_pageable(data, stream_),
            "host memory was given to a GPU; pass device, managed or pinned memory, or leave out the stream");
  }

  template <class T>
  void check_members(const T& value) const {
    check_member_views(value, stream_);
  }

  static int multiprocessors() {
    int count = 0;
    check_cuda(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, current_ordinal()),
               "cudaDeviceGetAttribute");
    return count;
  }

  template <class Body>
  static std::size_t shared_bytes_for() {
    return shared_bytes_left<Body>();
  }

  template <class Body>
  void launch(launch_shape shape, const Body& body) const {
    check_cuda(launch_kernel(shape, stream_, body), "cudaLaunchKernelEx");
  }

  template <class T, std::size_t Rank>
  gpu::device_array<T, Rank> allocate(const dims& shape) const {
    return {shape, stream_};
  }

 private:
  template <class X>
  static const stream_deleter* owner_of(const X& /*argument*/) {
    return nullptr;
  }
  template <class T, std::size_t Rank>
  static const stream_deleter* owner_of(const gpu::device_array<T, Rank>& array) {
    return &array.state_.get_deleter();
  }

  cudaStream_t stream_;
};

template <std::derived_from<::cuda::stream_ref> Stream>
struct executor_of<Stream> {
  using type = gpu_executor;
};

template <>
struct executor_of<cudaStream_t> {
  using type = gpu_executor;
};

template <>
struct default_executor<memory_space::device> {
  using type = gpu_executor;
};

}  // namespace detail
}  // namespace meshax
