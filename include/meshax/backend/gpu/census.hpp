#pragma once

#include <cuda_runtime.h>

#include <cstdlib>
#include <string>

#include <meshax/backend/gpu/handles.hpp>

namespace meshax::detail {

/// What CUDA says of this process's GPUs. It holds no pointer, so processes can exchange it.
struct gpu_census {
  int visible = 0;
  cudaError_t status = cudaSuccess;
  int driver = 0;  // its CUDA version, or zero if there is none

  static gpu_census take() {
    gpu_census census;
    census.status = cudaGetDeviceCount(&census.visible);
    if (census.status == cudaSuccess) return census;
    ignore_cuda(census.status);
    census.visible = 0;
    ignore_cuda(cudaDriverGetVersion(&census.driver));
    // CUDA reports a bad driver before it looks at this.
    const char* allowed = std::getenv("CUDA_VISIBLE_DEVICES");
    if (allowed != nullptr && *allowed == '\0') census.status = cudaErrorNoDevice;
    return census;
  }

  /// A missing driver and an old one give the same status.
  bool broken() const {
    if (status == cudaErrorInsufficientDriver) return driver != 0;
    return status != cudaSuccess && status != cudaErrorNoDevice && status != cudaErrorStubLibrary;
  }

  std::string complaint() const {
    const auto version = [](int number) { return concat(number / 1000, ".", number % 1000 / 10); };
    std::string text = concat("no usable GPU: cudaGetDeviceCount failed: ", cudaGetErrorString(status), " (",
                              cudaGetErrorName(status), ")");
    if (broken()) {
      text += concat(". The driver is for CUDA ", version(driver), " and the program for ", version(CUDART_VERSION),
                     "; update or repair the driver, or hide the GPUs with an empty CUDA_VISIBLE_DEVICES");
    }
    return text;
  }
};

inline int visible_gpus() {
  const gpu_census census = gpu_census::take();
  if (census.status != cudaSuccess) fail(census.complaint());
  return census.visible;
}

}  // namespace meshax::detail
