#pragma once

#include <meshax/backend/gpu/allocation_gate.hpp>
#include <meshax/backend/gpu/handles.hpp>
#include <meshax/backend/gpu/pinned_memory.hpp>

namespace meshax::detail {

void pinned_deleter::operator()(std::byte* data) const {
  const gate_pass pass;
  ignore_cuda(cudaFreeHost(data));
}

pinned_memory allocate_pinned(std::size_t bytes) {
  const gate_pass pass;
  void* data = nullptr;
  check_cuda(cudaMallocHost(&data, bytes), "cudaMallocHost");
  return pinned_memory(static_cast<std::byte*>(data));
}

}  // namespace meshax::detail
