#pragma once

// Takes the entries that a restore has read to their owners, for all tables at once.

#include <cstddef>
#include <span>
#include <vector>

#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

/// One device's entries of one table, in host memory: a key, its row and its state, then the next.
struct routed_entries {
  const device_group* ring = nullptr;
  std::vector<std::vector<std::byte>> lists;  // for each position on the ring

  /// Whether any belongs to another device.
  MESHAX_INLINE bool must_move() const;
};

/// Sends each list to its position, and leaves in its place what came from there. After one exchange of counts, only
/// devices that have entries for each other talk. Collective.
MESHAX_INLINE void exchange_entries(device_context& device, const operation& op, const device_group& everyone,
                                    std::span<routed_entries* const> tables);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/entry_exchange.ipp>
#endif
