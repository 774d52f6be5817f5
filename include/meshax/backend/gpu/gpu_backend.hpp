#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <meshax/backend/gpu/handles.hpp>
#include <meshax/backend/gpu/ordered_memory.hpp>
#include <meshax/backend/gpu/pointer_checks.hpp>
#include <meshax/core/group.hpp>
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

/// A GPU's compute stream and a memory pool of its own, so that the default pool's settings stay the caller's. Nothing
/// after the constructor synchronises implicitly, which beside a waiting NCCL kernel could deadlock.
class gpu_backend final : public device_backend {
 public:
  /// `ordinal` is current. `peers` are the GPUs that may read and write this one's memory.
  gpu_backend(int ordinal, std::span<const int> peers, copy_launcher launch_copy)
      : ordinal_(ordinal),
        launch_copy_(launch_copy),
        pool_(make_pool(ordinal)),
        compute_(make_stream(false)),
        memory_(ordinal, stream(), pool_.get()) {
    check_cuda(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, ordinal),
               "cudaDeviceGetAttribute");
    for (const int peer : peers) share_pool_with(peer);
    void* pinned = nullptr;
    check_cuda(cudaMallocHost(&pinned, pinned_bytes), "cudaMallocHost");
    pinned_.reset(static_cast<std::byte*>(pinned));
  }

  cudaStream_t stream() const { return compute_.get(); }

  int ordinal() const { return ordinal_; }

  ordered_memory& memory() { return memory_; }

  /// Whether GPU `other` can address this one's memory.
  bool is_open_to(int other) const { return other == ordinal_ || std::ranges::count(open_to_, other) != 0; }

  /// A grid for a loop over `items` that strides by the grid's size.
  launch_shape grid_for(index_t items) const {
    constexpr int threads = 256;
    constexpr index_t blocks_a_multiprocessor = 32;
    const index_t blocks = lesser(ceil_div(items, threads), multiprocessors_ * blocks_a_multiprocessor);
    return {static_cast<int>(greater(1, blocks)), threads};
  }

  /// For a caller's function or argument that a kernel is about to get.
  template <class T>
  void check_members(const T& value) const {
    check_member_views(value, stream());
  }

  template <class Body>
  void launch(launch_shape shape, const Body& body) {
    check_cuda(launch_kernel(shape, stream(), body), "cudaLaunchKernelEx");
  }

  std::string name() const override {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, ordinal_), "cudaGetDeviceProperties");
    return concat("GPU ", ordinal_, " (", static_cast<const char*>(properties.name), ")");
  }
  bool on_host() const override { return false; }

  void as_current(function_ref<void()> f) override {
    const current_gpu scope(ordinal_);
    const gpu_body_scope body(&is_gpu_memory);
    f();
  }
  void make_current() override {
    check_cuda(cudaSetDevice(ordinal_), "cudaSetDevice");
    gpu_memory_test() = &is_gpu_memory;
  }

  std::byte* allocate(std::size_t bytes) override { return memory_.allocate(bytes); }
  void deallocate(std::byte* data, std::size_t bytes) noexcept override { memory_.release({data, bytes}); }

  void refuse_capture(std::string_view what) const override { refuse_capture_on(stream(), what); }

  void check_pointer(const std::byte* data) const override {
    const cudaPointerAttributes attributes = attributes_of(data);
    if (attributes.type == cudaMemoryTypeManaged) return;
    require(attributes.type == cudaMemoryTypeDevice, "host memory was given to GPU ", ordinal_,
            "; pass device memory, or copy it there with shard");
    require(attributes.device == ordinal_, "memory of GPU ", attributes.device, " was given to GPU ", ordinal_);
  }

  void fill(std::byte* data, std::uint8_t value, std::size_t bytes) override {
    if (bytes != 0) check_cuda(cudaMemsetAsync(data, value, bytes, stream()), "cudaMemsetAsync");
  }

  void copy(const strided_copy& plan) override {
    if (plan.run_bytes == 0) return;
    if (plan.contiguous()) return enqueue_copy(plan.to, plan.from, plan.run_bytes, cudaMemcpyDeviceToDevice);
    launch_copy_(*this, plan);
  }

  void upload(std::byte* to, const std::byte* host, std::size_t bytes, watchdog watch) override {
    refuse_capture("a copy from the host, as in shard and to_device,");
    copy_with_host(to, host, bytes, cudaMemcpyHostToDevice, watch);
  }

  void download(std::byte* host, const std::byte* from, std::size_t bytes, watchdog watch) override {
    refuse_capture("a copy to the host, as in to_host and checked mode,");
    if (bytes > pinned_bytes) return copy_with_host(host, from, bytes, cudaMemcpyDeviceToHost, watch);
    enqueue_copy(pinned_.get(), from, bytes, cudaMemcpyDeviceToHost);
    synchronize(watch);
    std::memcpy(host, pinned_.get(), bytes);
  }

  void synchronize(watchdog watch) override {
    refuse_capture("a wait for the device, as in synchronize,");
    poll_until([&] { return is_idle(stream()); }, watch);
    memory_.collect();
  }

 private:
  static constexpr std::size_t pinned_bytes = std::size_t{128} << 10;

  static owned_pool make_pool(int ordinal) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = ordinal;
    cudaMemPool_t pool = nullptr;
    check_cuda(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
    owned_pool owner(pool);
    // By default a pool returns its memory to the driver at every synchronisation.
    std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
    check_cuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep), "cudaMemPoolSetAttribute");
    return owner;
  }

  /// Pool memory ignores cudaDeviceEnablePeerAccess, and NCCL may address a peer's buffer directly within a process.
  void share_pool_with(int peer) {
    if (is_open_to(peer)) return;
    int reachable = 0;
    check_cuda(cudaDeviceCanAccessPeer(&reachable, peer, ordinal_), "cudaDeviceCanAccessPeer");
    if (reachable == 0) return;
    cudaMemAccessDesc grant{};
    grant.location.type = cudaMemLocationTypeDevice;
    grant.location.id = peer;
    grant.flags = cudaMemAccessFlagsProtReadWrite;
    check_cuda(cudaMemPoolSetAccess(pool_.get(), &grant, 1), "cudaMemPoolSetAccess");
    open_to_.push_back(peer);
  }

  void enqueue_copy(std::byte* to, const std::byte* from, std::size_t bytes, cudaMemcpyKind kind) {
    check_cuda(cudaMemcpyAsync(to, from, bytes, kind, stream()), "cudaMemcpyAsync");
  }

  /// A copy with pageable memory may block inside CUDA, where no deadline reaches, so it starts on an idle stream.
  void copy_with_host(std::byte* to, const std::byte* from, std::size_t bytes, cudaMemcpyKind kind, watchdog watch) {
    synchronize(watch);
    enqueue_copy(to, from, bytes, kind);
    check_cuda(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
  }

  int ordinal_;
  copy_launcher launch_copy_;
  int multiprocessors_ = 0;
  std::vector<int> open_to_;
  owned_pool pool_;
  owned_stream compute_;
  owned_pinned pinned_;
  ordered_memory memory_;  // last, so that its wait for the stream comes before the rest is destroyed
};

}  // namespace meshax::detail
