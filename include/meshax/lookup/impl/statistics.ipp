#pragma once

#include <meshax/lookup/cpu/ids_by_key.hpp>
#include <meshax/lookup/statistics.hpp>

namespace meshax::detail {

std::vector<index_t> ids_of_each_key(const ring_state& ring, const routing_state& routing) {
  std::vector<index_t> counts(routing.wanted.total());
  if (ring.device->backend()->on_host()) {
    for (index_t k = 0; k < std::ssize(counts); ++k) counts[k] = std::ssize(ids_by_key(routing).of(k));
  } else {
    std::vector<id_index> positions(routing.ids);
    ring.device->download(as_bytes(positions.data()), routing.links.data(), positions.size() * sizeof(id_index));
    for (const id_index position : positions) ++counts[position];
  }
  return counts;
}

std::vector<peer_statistics> statistics_of(const ring_state& ring, const routing_state& routing) {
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

}  // namespace meshax::detail
