#pragma once

#include <meshax/backend/gpu/pointer_checks.hpp>

namespace meshax::detail {

cudaPointerAttributes attributes_of(const void* data) {
  cudaPointerAttributes attributes{};
  check_cuda(cudaPointerGetAttributes(&attributes, data), "cudaPointerGetAttributes");
  return attributes;
}

bool reads_pageable_memory() {
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "cudaGetDevice");
  int reads = 0;
  ignore_cuda(cudaDeviceGetAttribute(&reads, cudaDevAttrPageableMemoryAccess, ordinal));
  return reads != 0;
}

}  // namespace meshax::detail
