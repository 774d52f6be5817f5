#pragma once

#include <cuda_runtime.h>

#include <string>

#include <meshax/backend/gpu/handles.hpp>

namespace meshax::detail {

/// What CUDA says of this process's GPUs. It holds no pointer, so processes can exchange it.
struct gpu_census {
  int visible = 0;
  cudaError_t status = cudaSuccess;
  int driver = 0;  // its CUDA version, or zero if there is none

  static MESHAX_INLINE gpu_census take();

  /// A missing driver and an old one give the same status.
  bool broken() const {
    if (status == cudaErrorInsufficientDriver) return driver != 0;
    return status != cudaSuccess && status != cudaErrorNoDevice && status != cudaErrorStubLibrary;
  }

  MESHAX_INLINE std::string complaint() const;
};

MESHAX_INLINE int visible_gpus();

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/census.ipp>
#endif
