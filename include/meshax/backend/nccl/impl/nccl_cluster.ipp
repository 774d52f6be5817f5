#pragma once

#include <array>
#include <exception>
#include <utility>

#include <meshax/backend/nccl/nccl_cluster.hpp>
#include <meshax/backend/nccl/process_link.hpp>
#include <meshax/backend/nccl/thread_link.hpp>

namespace meshax::detail {

void add_nccl_devices(cluster& all, std::span<const int> ordinals, copy_launcher launch_copy,
                      function_ref<void(nccl_transport&)> connect) {
  const int version = nccl_version();  // A missing library fails here, and not in a destructor.
  require(version >= oldest_nccl, version_refusal(version));
  require(!blocking_is_forced(), blocking_refusal);
  const auto fabric = std::make_shared<nccl_fabric>(all, ordinals.front());
  int id = all.first_local();
  std::exception_ptr no_resource;
  for (const int ordinal : ordinals) {
    const current_gpu scope(ordinal);
    std::unique_ptr<gpu_memory> callers;
    try {
      callers = callers_memory(ordinal, all.options().gpu_allocator, id);
    } catch (...) {
      // The other processes may be waiting to connect with no deadline, as in the split of a blocking communicator.
      if (all.all_local()) throw;
      no_resource = std::current_exception();
    }
    // NCCL moves data through buffers of its own, so no peer needs access to the pool.
    auto backend = std::make_shared<gpu_backend>(ordinal, std::span<const int>(), launch_copy, std::move(callers));
    if (all.all_local()) {
      all.add(backend, std::make_unique<nccl_thread_link>(fabric, backend, id++));
    } else {
      all.add(backend, std::make_unique<nccl_process_link>(fabric, backend, id++));
    }
  }
  all.run([&](int /*i*/, device_context& device) { connect(static_cast<nccl_transport&>(device.link())); });
  if (no_resource) std::rethrow_exception(no_resource);
}

void link_with_nccl(cluster& all, std::span<const int> ordinals, ncclComm_t parent, copy_launcher launch_copy) {
  require(parent != nullptr || !ids_are_fixed(),
          "NCCL_COMM_ID is set, so the GPUs of this process would look for each other at that address; unset it, or "
          "pass gpu::devices a communicator");
  add_nccl_devices(all, ordinals, launch_copy,
                   [&](nccl_transport& link) { parent == nullptr ? link.connect() : link.connect(parent); });
}

std::shared_ptr<cluster> nccl_rank(const ncclUniqueId& id, int rank, int ranks, int ordinal,
                                   const device_options& options, copy_launcher launch_copy) {
  auto all = std::make_shared<cluster>(ranks, rank, 1, options);
  add_nccl_devices(*all, std::array{ordinal}, launch_copy, [&](nccl_transport& link) { link.connect(id); });
  return all;
}

}  // namespace meshax::detail
