#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <meshax/backend/gpu/copy_transport.hpp>
#include <meshax/backend/gpu/graph/recording.hpp>
#include <meshax/backend/gpu/platform.hpp>
#include <meshax/runtime/mesh.hpp>

#if !defined(MESHAX_NO_NCCL) && __has_include(<nccl.h>)
#define MESHAX_HAS_NCCL 1
#include <meshax/backend/nccl/devices.hpp>
#else
#define MESHAX_HAS_NCCL 0
#endif

namespace meshax {
namespace detail {

inline void link_with_copies(cluster& all, std::span<const int> ordinals) {
  const auto fabric = std::make_shared<copy_fabric>(all.threads());
  for (const int ordinal : ordinals) {
    const current_gpu scope(ordinal);
    auto backend = std::make_shared<gpu_backend>(ordinal, ordinals);
    fabric->stations.emplace_back(backend);
    all.add(backend, std::make_unique<copy_transport>(fabric, static_cast<int>(fabric->stations.size()) - 1));
  }
}

inline void link_gpus(cluster& all, std::span<const int> ordinals) {
#if MESHAX_HAS_NCCL
  const auto alone = [&](int ordinal) { return std::ranges::count(ordinals, ordinal) == 1; };
  if (ordinals.size() > 1 && std::ranges::all_of(ordinals, alone)) return link_with_nccl(all, ordinals, nullptr);
#endif
  link_with_copies(all, ordinals);
}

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

}  // namespace detail

namespace gpu {

/// The GPUs that this process can use: zero with no GPU or no driver. Throws if there is a driver that does not work,
/// such as one that is too old.
inline int count() {
  const auto census = detail::gpu_census::take();
  if (census.broken()) detail::fail(census.complaint());
  return census.visible;
}

/// One device for each CUDA device number. NCCL links them if the numbers differ and NCCL is there; otherwise copies
/// do, so a number may repeat.
inline device_set<platform> devices_on(const std::vector<int>& ordinals, const device_options& options = {}) {
  const int visible = detail::visible_gpus();
  detail::require(!ordinals.empty(), "gpu::devices_on: the list of GPUs is empty");
  for (const int ordinal : ordinals) {
    detail::require(ordinal >= 0 && ordinal < visible, "gpu::devices_on: there is no GPU ", ordinal, "; ", visible,
                    " are visible");
  }
  const int size = static_cast<int>(ordinals.size());
  auto all = std::make_shared<detail::cluster>(size, 0, size, options);
  detail::link_gpus(*all, ordinals);
  return detail::access::make<device_set<platform>>(std::move(all));
}

/// The first `count` GPUs; by default, all.
inline device_set<platform> devices(int count = detail::visible_gpus(), const device_options& options = {}) {
  const int visible = detail::visible_gpus();
  detail::require(count >= 1 && count <= visible, "gpu::devices: ", count, " GPUs were asked for and ", visible,
                  " are visible; gpu::logical_devices puts several devices on one GPU");
  std::vector<int> ordinals(count);
  std::iota(ordinals.begin(), ordinals.end(), 0);
  return devices_on(ordinals, options);
}

/// `count` devices that share one GPU, each with its own streams and memory pool.
inline device_set<platform> logical_devices(int count, int ordinal = 0, const device_options& options = {}) {
  detail::require(count >= 1, "gpu::logical_devices: ", count, " devices were asked for; the count must be at least 1");
  return devices_on(std::vector<int>(count, ordinal), options);
}

}  // namespace gpu
}  // namespace meshax
