#pragma once

#include <algorithm>

#include <meshax/backend/gpu/census.hpp>
#include <meshax/backend/gpu/copy_transport.hpp>
#include <meshax/backend/gpu/gpu_cluster.hpp>
#include <meshax/backend/nccl/config.hpp>

#if MESHAX_HAS_NCCL
#include <meshax/backend/nccl/nccl_cluster.hpp>
#endif

namespace meshax::detail {

void link_with_copies(cluster& all, std::span<const int> ordinals, copy_launcher launch_copy) {
  const auto fabric = std::make_shared<copy_fabric>(all.threads());
  for (const int ordinal : ordinals) {
    const current_gpu scope(ordinal);
    const int id = static_cast<int>(fabric->stations.size());
    auto backend = std::make_shared<gpu_backend>(ordinal, ordinals, launch_copy,
                                                 callers_memory(ordinal, all.options().gpu_allocator, id));
    fabric->stations.emplace_back(backend);
    all.add(backend, std::make_unique<copy_transport>(fabric, id));
  }
}

std::shared_ptr<cluster> gpu_cluster(std::span<const int> ordinals, const device_options& options,
                                     copy_launcher launch_copy) {
  const int visible = visible_gpus();
  require(!ordinals.empty(), "gpu::devices_on: the list of GPUs is empty");
  for (const int ordinal : ordinals) {
    require(ordinal >= 0 && ordinal < visible, "gpu::devices_on: there is no GPU ", ordinal, "; ", visible,
            " are visible");
  }
  const int size = static_cast<int>(ordinals.size());
  auto all = std::make_shared<cluster>(size, 0, size, options);
#if MESHAX_HAS_NCCL
  const auto alone = [&](int ordinal) { return std::ranges::count(ordinals, ordinal) == 1; };
  if (size > 1 && std::ranges::all_of(ordinals, alone)) {
    link_with_nccl(*all, ordinals, nullptr, launch_copy);
    return all;
  }
#endif
  link_with_copies(*all, ordinals, launch_copy);
  return all;
}

}  // namespace meshax::detail
