#pragma once

#include <cstdint>
#include <limits>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// A position among one device's ids or keys. Byte offsets made from it are 64-bit.
using id_index = std::uint32_t;
inline constexpr id_index no_id = std::numeric_limits<id_index>::max();
inline constexpr index_t most_ids = std::numeric_limits<std::int32_t>::max();

}  // namespace meshax::detail
