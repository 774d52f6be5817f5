#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <meshax/backend/gpu/census.hpp>
#include <meshax/backend/gpu/gpu_cluster.hpp>
#include <meshax/backend/gpu/graph/recording.hpp>
#include <meshax/backend/gpu/platform.hpp>
#include <meshax/backend/nccl/config.hpp>
#include <meshax/runtime/mesh.hpp>

#if MESHAX_HAS_NCCL
#include <meshax/backend/nccl/devices.hpp>
#endif

namespace meshax::gpu {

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
  return detail::access::make<device_set<platform>>(
      detail::gpu_cluster(ordinals, options, detail::launch_strided_copy));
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

}  // namespace meshax::gpu
