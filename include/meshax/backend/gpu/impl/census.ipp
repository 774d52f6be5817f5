#pragma once

#include <cstdlib>

#include <meshax/backend/gpu/census.hpp>

namespace meshax::detail {

gpu_census gpu_census::take() {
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

std::string gpu_census::complaint() const {
  const auto version = [](int number) { return concat(number / 1000, ".", number % 1000 / 10); };
  std::string text = concat("no usable GPU: cudaGetDeviceCount failed: ", cudaGetErrorString(status), " (",
                            cudaGetErrorName(status), ")");
  if (broken()) {
    text += concat(". The driver is for CUDA ", version(driver), " and the program for ", version(CUDART_VERSION),
                   "; update or repair the driver, or hide the GPUs with an empty CUDA_VISIBLE_DEVICES");
  }
  return text;
}

int visible_gpus() {
  const gpu_census census = gpu_census::take();
  if (census.status != cudaSuccess) fail(census.complaint());
  return census.visible;
}

}  // namespace meshax::detail
