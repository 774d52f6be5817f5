#pragma once

// Makes routings: each ring partitions its ids, and then one exchange of counts serves them all.

#include <span>
#include <string>

#include <meshax/array/make_block.hpp>
#include <meshax/lookup/cpu/partition.hpp>
#include <meshax/lookup/gpu/partition.hpp>
#include <meshax/lookup/owners.hpp>

namespace meshax::detail {

/// A ring's ids after partitioning, and the routing that is to describe them. That is null if it is complete already.
struct pending_routing {
  ring_state* ring;
  routing_state* routing;
};

/// Returns what all of the ring's outgoing headers have in common.
MESHAX_INLINE count_header start_routing(const ring_state& ring, routing_state& routing, const block_state& ids);

/// Fills the routing's buffers and the ring's outgoing headers.
template <class Platform, class Key, class Partitioner>
auto partition_ids(ring_state& ring, routing_state& routing, const block_state& ids, const Partitioner& partitioner) {
  const count_header common = start_routing(ring, routing, ids);
  const traced span(ring.device->tracing(), "route ids");
  if constexpr (Platform::on_host) {
    partition_on_host(ring, routing, reinterpret_cast<const Key*>(ids.data), partitioner, common);
  } else {
    partition_in_kernels<Platform>(ring, routing, reinterpret_cast<const Key*>(ids.data), partitioner, common);
  }
  return pending_routing{&ring, &routing};
}

/// After the exchange of counts.
MESHAX_INLINE void finish_routing(ring_state& ring, routing_state& routing);

/// The rings are over the same devices. Collective and blocking, unless every routing is complete already.
MESHAX_INLINE void finish_routings(std::span<const pending_routing> all);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/routing.ipp>
#endif
