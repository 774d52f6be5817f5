// with_devices takes the CPU only on a machine with no GPU or no driver.

#include <cstdlib>

#include <sim/control.hpp>

#include "support/machine.hpp"

namespace test::unusable_gpus {

bool takes_gpus() {
  return mx::with_devices(1, [](const auto& devices) { return mx::is_gpu<decltype(devices)>; });
}

TEST_CASE("with no GPU or no driver, with_devices takes the CPU") {
  sim::reset(GENERATE(sim::options{.gpus = 0},
                      sim::options{.device_count_error = cudaErrorInsufficientDriver, .driver_version = 0},
                      sim::options{.device_count_error = cudaErrorStubLibrary}));
  CHECK(mx::gpu::count() == 0);
  CHECK(!takes_gpus());
  CHECK_ERROR(mx::gpu::devices(), "no usable GPU");
  CHECK(cudaPeekAtLastError() == cudaSuccess);

  sim::reset();
  CHECK(takes_gpus());
}

TEST_CASE("a GPU that cannot be used is an error, unless it is hidden") {
  const cudaError_t cause =
      GENERATE(cudaErrorInsufficientDriver, cudaErrorSystemNotReady, cudaErrorSystemDriverMismatch, cudaErrorUnknown);
  sim::reset({.device_count_error = cause, .driver_version = 11080});
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  CHECK(!takes_gpus());
  unsetenv("CUDA_VISIBLE_DEVICES");
  CHECK_ERROR(takes_gpus(), cudaGetErrorName(cause), "driver is for CUDA 11.8", "CUDA_VISIBLE_DEVICES");
  CHECK_ERROR(mx::gpu::count(), cudaGetErrorName(cause));
  sim::reset();
}

}  // namespace test::unusable_gpus
