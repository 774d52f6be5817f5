#pragma once

#include <cstdint>
#include <limits>
#include <tuple>

#include <meshax/backend/gpu/allocation_gate.hpp>
#include <meshax/backend/gpu/gpu_memory.hpp>
#include <meshax/backend/gpu/graph/capture.hpp>
#include <meshax/backend/gpu/pointer_checks.hpp>

namespace meshax::detail {

gpu_pool::gpu_pool(int ordinal, std::span<const int> peers) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  cudaMemPool_t pool = nullptr;
  check_cuda(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
  pool_.reset(pool);
  // By default a pool returns its memory to the driver at every synchronisation.
  std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
  check_cuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep), "cudaMemPoolSetAttribute");
  for (const int peer : peers) {
    cudaMemAccessDesc grant{};
    grant.location.type = cudaMemLocationTypeDevice;
    grant.location.id = peer;
    grant.flags = cudaMemAccessFlagsProtReadWrite;
    check_cuda(cudaMemPoolSetAccess(pool, &grant, 1), "cudaMemPoolSetAccess");
  }
}

std::byte* gpu_pool::allocate(cudaStream_t stream, std::size_t bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool_.get(), stream);
  if (status != cudaSuccess) check_cuda(status, concat("cudaMallocFromPoolAsync of ", bytes, " bytes"));
  return static_cast<std::byte*>(data);
}

void gpu_pool::deallocate(cudaStream_t stream, std::byte* data, std::size_t /*bytes*/) noexcept {
  ignore_cuda(cudaFreeAsync(data, stream));
}

void gpu_pool::release_unused() {
  const gate_pass pass;
  const beside_captures beside;
  check_cuda(cudaMemPoolTrimTo(pool_.get(), 0), "cudaMemPoolTrimTo");
}

guarded_memory::guarded_memory(int ordinal, const allocator_option<gpu_memory>& allocator, int id) : ordinal_(ordinal) {
  guarded([&] { resource_ = allocator.memory_for(id); });
}

guarded_memory::~guarded_memory() {
  if (blocks_ != 0) std::ignore = resource_.release();
  ignoring_exceptions([&] { guarded([&] { resource_.reset(); }); });
}

std::byte* guarded_memory::allocate(cudaStream_t stream, std::size_t bytes) {
  std::byte* data = nullptr;
  guarded([&] {
    data = resource_->allocate(stream, bytes);
    try {
      const cudaPointerAttributes found = attributes_of(data);
      if (found.type == cudaMemoryTypeManaged) return;
      require(found.type == cudaMemoryTypeDevice, "the memory resource of GPU ", ordinal_,
              " returned host memory; it must give device or managed memory");
      require(found.device == ordinal_, "the memory resource of GPU ", ordinal_, " returned memory of GPU ",
              found.device, "; give each GPU a resource of its own");
    } catch (const error&) {
      resource_->deallocate(stream, data, bytes);
      throw;
    }
  });
  ++blocks_;
  return data;
}

void guarded_memory::deallocate(cudaStream_t stream, std::byte* data, std::size_t bytes) noexcept {
  --blocks_;
  ignoring_exceptions([&] { guarded([&] { resource_->deallocate(stream, data, bytes); }); });
}

void guarded_memory::guarded(function_ref<void()> f) const {
  const current_gpu scope(ordinal_);
  const gate_pass pass;
  const beside_captures beside;
  f();
}

std::unique_ptr<gpu_memory> callers_memory(int ordinal, const allocator_option<gpu_memory>& allocator, int id) {
  if (!allocator) return nullptr;
  return std::make_unique<guarded_memory>(ordinal, allocator, id);
}

}  // namespace meshax::detail
