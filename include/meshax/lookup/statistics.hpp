#pragma once

#include <cstdint>
#include <vector>

#include <meshax/lookup/leg.hpp>

namespace meshax {

/// What one lookup exchanges with one position on the ring. A push sends and receives the rows the other way.
struct peer_statistics {
  index_t ids = 0;          // of this device, that the peer owns
  index_t keys = 0;         // among those ids, after de-duplication
  index_t keys_served = 0;  // to the peer
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;

  friend bool operator==(const peer_statistics&, const peer_statistics&) = default;
};

namespace detail {

MESHAX_INLINE std::vector<index_t> ids_of_each_key(const ring_state& ring, const routing_state& routing);
MESHAX_INLINE std::vector<peer_statistics> statistics_of(const ring_state& ring, const routing_state& routing);

}  // namespace detail

/// One entry for each position on the ring, for a lookup with this routing. It counts on the host, so lookups pay
/// nothing for it. Not collective; blocks.
template <lookup_ring Ring, class Varying>
std::vector<peer_statistics> ring_statistics(
    const Ring& on, const ring_routing<typename Ring::key_type, Varying, typename Ring::platform_type>& routing) {
  const detail::ring_state& ring = detail::access::state(on);
  ring.device->require_own("the ring");
  const detail::routing_state& state = detail::access::state(routing);
  detail::require_routing_of(ring, state, "ring_statistics");
  return detail::statistics_of(ring, state);
}

/// The same for the latest lookup or push that was given ids rather than a routing.
template <lookup_ring Ring>
std::vector<peer_statistics> ring_statistics(const Ring& on) {
  const detail::ring_state& ring = detail::access::state(on);
  ring.device->require_own("the ring");
  detail::require(ring.latest.members != 0,
                  "ring_statistics: this ring has not completed a lookup of ids; pass the routing, if you made one");
  return detail::statistics_of(ring, ring.latest);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/statistics.ipp>
#endif
