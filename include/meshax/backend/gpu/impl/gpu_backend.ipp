#pragma once

#include <cstring>
#include <utility>

#include <meshax/backend/gpu/gpu_backend.hpp>

namespace meshax::detail {

gpu_backend::gpu_backend(int ordinal, std::span<const int> peers, copy_launcher launch_copy,
                         std::unique_ptr<gpu_memory> callers)
    : ordinal_(ordinal),
      launch_copy_(launch_copy),
      open_to_(reaching(ordinal, peers)),
      has_own_pool_(!callers),
      source_(callers ? std::move(callers) : std::make_unique<gpu_pool>(ordinal, open_to_)),
      compute_(make_stream(false)),
      memory_(ordinal, stream(), *source_) {
  check_cuda(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, ordinal),
             "cudaDeviceGetAttribute");
  pinned_ = allocate_pinned(pinned_bytes + preview_slots * preview_bytes);
}

std::string gpu_backend::name() const {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal_), "cudaGetDeviceProperties");
  return concat("GPU ", ordinal_, " (", static_cast<const char*>(properties.name), ")");
}

void gpu_backend::as_current(function_ref<void()> f) {
  const current_gpu scope(ordinal_);
  const gpu_body_scope body(&is_gpu_memory);
  f();
}

void gpu_backend::make_current() {
  check_cuda(cudaSetDevice(ordinal_), "cudaSetDevice");
  gpu_memory_test() = &is_gpu_memory;
}

std::byte* gpu_backend::allocate(std::size_t bytes) { return memory_.allocate(bytes); }

void gpu_backend::deallocate(std::byte* data, std::size_t bytes) noexcept { memory_.release({data, bytes}); }

std::byte* gpu_backend::allocate_lasting(std::size_t bytes) {
  lasting_dropped_ = greater(0, lasting_dropped_ - static_cast<index_t>(bytes));
  return allocate(bytes);
}

void gpu_backend::deallocate_lasting(std::byte* data, std::size_t bytes) noexcept {
  deallocate(data, bytes);
  lasting_dropped_ += static_cast<index_t>(bytes);
}

void gpu_backend::release_unused_memory(watchdog watch) {
  refuse_capture("release_unused_memory");
  // The first wait frees what finished graphs have held, and the second sees those frees done.
  synchronize(watch);
  synchronize(watch);
  source_->release_unused();
}

void gpu_backend::refuse_capture(std::string_view what) const { refuse_capture_on(stream(), what); }

bool gpu_backend::is_captured() const { return static_cast<bool>(capture_on(stream())); }

void gpu_backend::check_pointer(const std::byte* data) const {
  const cudaPointerAttributes attributes = attributes_of(data);
  if (attributes.type == cudaMemoryTypeManaged) return;
  require(attributes.type == cudaMemoryTypeDevice, "host memory was given to GPU ", ordinal_,
          "; pass device memory, or copy it there with shard");
  require(attributes.device == ordinal_, "memory of GPU ", attributes.device, " was given to GPU ", ordinal_);
}

void gpu_backend::fill(std::byte* data, std::uint8_t value, std::size_t bytes) {
  if (bytes != 0) check_cuda(cudaMemsetAsync(data, value, bytes, stream()), "cudaMemsetAsync");
}

void gpu_backend::copy(const strided_copy& plan) {
  if (plan.run_bytes == 0) return;
  if (plan.contiguous()) return enqueue_copy(plan.to, plan.from, plan.run_bytes, cudaMemcpyDeviceToDevice);
  launch_copy_(*this, plan);
}

const std::byte* gpu_backend::preview(std::size_t slot, const std::byte* from) {
  std::byte* to = pinned_.get() + pinned_bytes + slot * preview_bytes;
  enqueue_copy(to, from, preview_bytes, cudaMemcpyDeviceToHost);
  return to;
}

void gpu_backend::upload(std::byte* to, const std::byte* host, std::size_t bytes, watchdog watch) {
  refuse_capture("a copy from the host, as in shard and to_device,");
  copy_with_host(to, host, bytes, cudaMemcpyHostToDevice, watch);
}

void gpu_backend::download(std::byte* host, const std::byte* from, std::size_t bytes, watchdog watch) {
  refuse_capture("a copy to the host, as in to_host and checked mode,");
  if (bytes > pinned_bytes) return copy_with_host(host, from, bytes, cudaMemcpyDeviceToHost, watch);
  enqueue_copy(pinned_.get(), from, bytes, cudaMemcpyDeviceToHost);
  synchronize(watch);
  std::memcpy(host, pinned_.get(), bytes);
}

void gpu_backend::synchronize(watchdog watch) {
  refuse_capture("a wait for the device, as in synchronize,");
  // The pool can give the driver only what it has been seen to free.
  constexpr index_t worth_returning = index_t{32} << 20;
  const bool returns_memory = lasting_dropped_ >= worth_returning;
  poll_until([&] { return is_idle(stream()); }, watch);
  memory_.collect();
  if (!returns_memory) return;
  lasting_dropped_ = 0;
  source_->release_unused();
}

std::vector<int> gpu_backend::reaching(int ordinal, std::span<const int> peers) {
  std::vector<int> found;
  for (const int peer : peers) {
    if (peer == ordinal || std::ranges::count(found, peer) != 0) continue;
    int reachable = 0;
    check_cuda(cudaDeviceCanAccessPeer(&reachable, peer, ordinal), "cudaDeviceCanAccessPeer");
    if (reachable != 0) found.push_back(peer);
  }
  return found;
}

void gpu_backend::enqueue_copy(std::byte* to, const std::byte* from, std::size_t bytes, cudaMemcpyKind kind) {
  check_cuda(cudaMemcpyAsync(to, from, bytes, kind, stream()), "cudaMemcpyAsync");
}

void gpu_backend::copy_with_host(std::byte* to, const std::byte* from, std::size_t bytes, cudaMemcpyKind kind,
                                 watchdog watch) {
  synchronize(watch);
  enqueue_copy(to, from, bytes, kind);
  check_cuda(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
}

}  // namespace meshax::detail
