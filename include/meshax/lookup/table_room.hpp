#pragma once

// What a ring's devices tell each other of their tables' room, along with their counts. It spares a push the agreement
// on room where that would make the host wait for a GPU.

#include <cstdint>
#include <limits>

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

struct table_room {
  index_t size = 0;  // or a bound on it
  index_t most = 0;
  bool evicts = false;
};

/// The room of a device that has no table with a cap.
inline constexpr std::int32_t endless_room = std::numeric_limits<std::int32_t>::max();

/// Negative if `keys` do not fit.
MESHAX_HOST_DEVICE constexpr std::int32_t room_after(std::int32_t room, index_t keys) {
  return room == endless_room ? room : static_cast<std::int32_t>(greater(-1, room - keys));
}

MESHAX_INLINE void note_capped_table(device_context& device, const std::shared_ptr<const table_room>& table);
MESHAX_INLINE bool has_capped_table(device_context& device);

/// The keys that each of the device's tables can take, beyond those that its other routings may bring. A GPU then takes
/// off the keys of this routing that it keeps.
MESHAX_INLINE std::int32_t announce_room(const ring_state& ring, routing_state& routing);

/// After the exchange of counts, for each of its routings in turn. `coming` starts as zero.
MESHAX_INLINE void note_room(const ring_state& ring, const routing_state& routing, index_t& coming);

/// Whether the devices agree on room before a push. All give the same answer.
MESHAX_INLINE bool agrees_on_room(const ring_state& ring, bool hides_table);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/table_room.ipp>
#endif
