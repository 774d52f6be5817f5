#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <meshax/array/block.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax::detail {

/// In checked mode, throws unless the block has the same bytes on every device along `over`. Collective; blocks.
MESHAX_INLINE void check_replicas(const device_state& self, const block_state& values, const axis_list& over,
                                  std::string_view what);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/replica_check.ipp>
#endif
