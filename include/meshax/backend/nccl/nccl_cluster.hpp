#pragma once

// Joins GPUs with NCCL, in one process or several.

#include <nccl.h>

#include <memory>
#include <span>

#include <meshax/backend/gpu/gpu_backend.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

class nccl_transport;

/// Gives the cluster a device for each ordinal, and calls `connect` on each device's thread.
MESHAX_INLINE void add_nccl_devices(cluster& all, std::span<const int> ordinals, copy_launcher launch_copy,
                                    function_ref<void(nccl_transport&)> connect);

/// `parent` is the caller's communicator, or null within one process.
MESHAX_INLINE void link_with_nccl(cluster& all, std::span<const int> ordinals, ncclComm_t parent,
                                  copy_launcher launch_copy);

/// This process's GPU as one of `ranks` that share `id`. Collective; blocks.
MESHAX_INLINE std::shared_ptr<cluster> nccl_rank(const ncclUniqueId& id, int rank, int ranks, int ordinal,
                                                 const device_options& options, copy_launcher launch_copy);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/nccl_cluster.ipp>
#endif
