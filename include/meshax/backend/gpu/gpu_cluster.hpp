#pragma once

// Joins GPUs of this process.

#include <memory>
#include <span>

#include <meshax/backend/gpu/gpu_backend.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

MESHAX_INLINE void link_with_copies(cluster& all, std::span<const int> ordinals, copy_launcher launch_copy);

/// A device for each ordinal. NCCL links them where it can, and otherwise copies do.
MESHAX_INLINE std::shared_ptr<cluster> gpu_cluster(std::span<const int> ordinals, const device_options& options,
                                                   copy_launcher launch_copy);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/gpu_cluster.ipp>
#endif
