#pragma once

#include <meshax/array/block_use.hpp>
#include <meshax/lookup/routing.hpp>
#include <meshax/lookup/table_room.hpp>

namespace meshax::detail {

count_header start_routing(const ring_state& ring, routing_state& routing, const block_state& ids) {
  require_on(*ring.device, ids, "ring_lookup");
  begin_read("ring_lookup", ids);
  ring.device->backend()->refuse_capture("route_ids");
  require(ids.shape[0] <= most_ids, "ring_lookup: ", ids.shape[0], " ids on one device are over the limit of ",
          most_ids);
  routing.ids = ids.shape[0];
  routing.members = 0;  // until the routing is complete
  for (kept_entries& each : routing.kept) each.version = 0;
  return {.arguments = ring.kind,
          .room = announce_room(ring, routing),
          .ring = ring.arguments,
          .partitioner = partitioner_token(ring)};
}

void finish_routing(ring_state& ring, routing_state& routing) {
  const int n = ring.group.size();
  const int me = ring.group.me;
  const ring_counts& counts = ring.counts.on_host;
  for (int i = 0; i < n; ++i) {
    const count_header& from = counts.from(i);
    // Within a process, the device at fault throws and so ends the others' waits.
    if (from.misplaced != 0 && (i == me || !ring.devices->all_local())) {
      fail("ring_lookup: the partitioner gave owner ", from.owner, " for key ",
           ring.facts.signed_keys ? std::to_string(from.key) : std::to_string(static_cast<std::uint64_t>(from.key)),
           " on device ", ring.group.members[i], "; owners must be 0 to ", n - 1);
    }
  }
  if (const std::optional<int> other = counts.disagreeing()) {
    fail("ring_lookup: the rings of devices ", ring.group.members[me], " and ", ring.group.members[*other],
         " differ in key size, row width, element type, partitioner, chunk_rows or peers_per_step");
  }
  bool in_doubt = false;
  routing.identity = ring.arguments;
  for (int i = 0; i < n; ++i) {
    require(counts.from(i).ring == counts.to(i).ring, "ring_lookup: devices ", ring.group.members[me], " and ",
            ring.group.members[i], " are on different rings; ", ring_advice);
    in_doubt = in_doubt || counts.from(i).partitioner != counts.to(i).partitioner;
    routing.identity = fingerprint(routing.identity, counts.from(i).partitioner, counts.from(i).largest);
  }
  routing.largest = counts.largest();
  routing.wanted.assign(n, [&](int i) { return counts.to(i).count; });
  routing.asked.assign(n, [&](int i) { return i == me ? 0 : counts.from(i).count; });
  if (in_doubt) confirm_owners(ring, routing);
  routing.members = ring.members;
  routing.owners = ring.owners;
  routing.distinct = ring.options.deduplicate;
}

void finish_routings(std::span<const pending_routing> all) {
  ring_state& first = *all[0].ring;
  const auto counts_of = [&](index_t i) {
    const pending_routing& each = all[i];
    return each.routing == nullptr ? nullptr : &each.ring->counts;
  };
  exchange_counts(*first.device, {first.op.name, first.op.type, std::nullopt, all.size() - 1, ring_advice}, first.group,
                  std::ssize(all), counts_of, first.transfers);
  index_t coming = 0;
  for (const pending_routing& each : all) {
    if (each.routing != nullptr) finish_routing(*each.ring, *each.routing);
    if (each.routing != nullptr) note_room(*each.ring, *each.routing, coming);
  }
}

}  // namespace meshax::detail
