#pragma once

#include <span>
#include <string>
#include <vector>

#include <meshax/checkpoint/table_port.hpp>

namespace meshax::detail {

/// Checks the entries that a restore has brought to a device, each of which starts with its key. Throws if the
/// device's own partitioner names another owner for one, or if two that differ have the same key.
MESHAX_INLINE void check_restored_keys(device_context& device, const table_port& port,
                                       std::span<const std::vector<std::byte>> lists, index_t entry_bytes,
                                       const std::string& where);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/restored_keys.ipp>
#endif
