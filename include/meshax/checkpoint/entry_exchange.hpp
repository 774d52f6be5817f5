#pragma once

// Takes the entries that a restore has read to their owners, for all tables at once.

#include <cstddef>
#include <span>
#include <vector>

#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

/// One column of some of a table's entries, in host memory.
struct routed_entries {
  const device_group* ring = nullptr;
  std::vector<std::vector<std::byte>*> lists{};  // for each position on the ring
};

/// Sends each list to its position, and leaves in its place what came from there. After one exchange of counts, only
/// devices that have entries for each other talk. If any device has `failed`, none does, and it returns false.
/// Collective.
MESHAX_INLINE bool exchange_entries(device_context& device, const operation& op, const device_group& everyone,
                                    std::span<const routed_entries> columns, bool failed);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/entry_exchange.ipp>
#endif
