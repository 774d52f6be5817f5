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

inline std::vector<index_t> ids_of_each_key(const ring_state& ring, const routing_state& routing) {
  std::vector<index_t> counts(routing.wanted.total());
  if (ring.device->backend()->on_host()) {
    for (std::size_t k = 0; k < counts.size(); ++k) {
      for (id_index i = routing.heads.as<id_index>()[k]; i != no_id; i = routing.links.as<id_index>()[i]) ++counts[k];
    }
  } else {
    std::vector<id_index> positions(routing.ids);
    ring.device->download(as_bytes(positions.data()), routing.links.data(), positions.size() * sizeof(id_index));
    for (const id_index position : positions) ++counts[position];
  }
  return counts;
}

inline std::vector<peer_statistics> statistics_of(const ring_state& ring, const routing_state& routing) {
  const std::vector<index_t> ids = ids_of_each_key(ring, routing);
  std::vector<peer_statistics> peers(ring.group.size());
  for (int i = 0; i < ring.group.size(); ++i) {
    peer_statistics& peer = peers[i];
    for (index_t k = routing.wanted[i].start; k < routing.wanted[i].stop; ++k) peer.ids += ids[k];
    peer.keys = routing.wanted[i].size();
    peer.keys_served = i == ring.group.me ? peer.keys : routing.asked[i].size();
    if (i == ring.group.me) continue;
    peer.bytes_sent = peer.keys * ring.key_bytes + peer.keys_served * ring.row_bytes;
    peer.bytes_received = peer.keys_served * ring.key_bytes + peer.keys * ring.row_bytes;
  }
  return peers;
}

}  // namespace detail

/// One entry for each position on the ring, for a lookup with this routing. It counts on the host, so lookups pay
/// nothing for it. Not collective; blocks.
template <lookup_ring Ring, class Varying>
std::vector<peer_statistics> ring_statistics(
    const Ring& on, const ring_routing<typename Ring::key_type, Varying, typename Ring::platform_type>& routing) {
  const detail::ring_state& ring = detail::access::state(on);
  const detail::routing_state& state = detail::access::state(routing);
  detail::require_routing_of(ring, state, "ring_statistics");
  return detail::statistics_of(ring, state);
}

/// The same for the latest lookup or push that was given ids rather than a routing.
template <lookup_ring Ring>
std::vector<peer_statistics> ring_statistics(const Ring& on) {
  const detail::ring_state& ring = detail::access::state(on);
  detail::require(ring.latest.members != 0,
                  "ring_statistics: this ring has not completed a lookup of ids; pass the routing, if you made one");
  return detail::statistics_of(ring, ring.latest);
}

}  // namespace meshax
