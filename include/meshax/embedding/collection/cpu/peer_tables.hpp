#pragma once

// Lets the CPU threads of one process read each other's tables in place, between two meetings of their ring.

#include <atomic>
#include <cstdint>
#include <vector>

#include <meshax/embedding/collection/plan.hpp>

namespace meshax::detail {

/// What a device shows its peers. It lives as long as the device, so a reader may look at it even if the device has
/// failed and left. The device closes it, and waits for the readers, before its tables can change or go.
struct table_window {
  std::atomic<std::uint64_t> call = 0;  // zero while it is closed
  std::atomic<int> readers = 0;
  const void* tables = nullptr;
};

/// Calls `read` with each position's `tables`, which stay as they are until it returns. Collective over the ring.
MESHAX_INLINE void read_peer_tables(const collection_plan& plan, const operation& op, const void* tables,
                                    function_ref<void(std::span<const void* const>)> read);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/collection/cpu/impl/peer_tables.ipp>
#endif
