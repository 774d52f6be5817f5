#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <meshax/primitives/id_index.hpp>
#include <meshax/ring/schedule.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// What a device tells each peer before a lookup. It is written and exchanged in device memory, so that the host reads
/// back once.
struct alignas(16) route_header {
  index_t count = 0;    // keys for that peer
  index_t largest = 0;  // the most keys that the sender has for any other device
  std::uint64_t arguments = 0;
  index_t misplaced = 0;  // nonzero if the partitioner gave `owner` for `key`, out of range
  index_t key = 0;
  index_t owner = 0;
};

/// Where one batch's ids go, and whose keys come here.
struct routing_state {
  explicit routing_state(const std::shared_ptr<device_backend>& backend)
      : keys(backend), links(backend), heads(backend) {}

  index_t ids = 0;
  buffer keys;  // the keys to fetch, grouped by owner

  // On a GPU, links[i] is the position of id i's key. On a CPU, heads[k] is the last id with key k, and links[i] the
  // id before i with the same key.
  buffer links;
  buffer heads;

  ring_ranges wanted;  // parts of `keys`, by owner
  ring_ranges asked;   // the keys that come here, by sender; empty for this device's own
  index_t largest = 0;
  std::uint64_t members = 0;  // of the ring that made it
  bool distinct = false;      // whether `keys` is free of repeats

  std::size_t bytes() const { return keys.bytes() + links.bytes() + heads.bytes(); }
};

/// A ring's settings and scratch memory, free of types.
struct ring_state {
  ring_state(std::shared_ptr<cluster> all, device_context& on, device_group along, const ring_options& given,
             std::string_view type, std::size_t key_size, std::size_t row_size)
      : devices(std::move(all)),
        device(&on),
        group(std::move(along)),
        members(group.fingerprint()),
        options(resolve(given, row_size, on.backend()->on_host(), group.size())),
        op{"ring_lookup", type},
        arguments(fingerprint(options.chunk_rows, options.peers_per_step, key_size, row_size)),
        key_bytes(static_cast<index_t>(key_size)),
        row_bytes(static_cast<index_t>(row_size)),
        headers(on.backend(), 2 * group.members.size() * sizeof(route_header)),
        host_headers(2 * group.members.size()),
        table(on.backend()),
        scratch(on.backend()),
        asked_keys(on.backend()),
        staging(on.backend()),
        fetched(on.backend()),
        grouping(on.backend()),
        merging(on.backend()),
        latest(on.backend()) {
    transfers.reserve(4 * group.members.size());
  }

  std::shared_ptr<cluster> devices;
  device_context* device;
  device_group group;
  std::uint64_t members;
  ring_options options;
  operation op;
  std::uint64_t arguments;
  index_t key_bytes;
  index_t row_bytes;

  buffer headers;  // one to each device, then one from each
  std::vector<route_header> host_headers;
  std::vector<transfer> transfers;
  buffer table;  // finds repeated ids
  index_t recent_keys = 0;
  buffer scratch;
  buffer asked_keys;
  buffer staging;   // rows on their way to other devices
  buffer fetched;   // one row for each key: of a lookup on a GPU, a pooled lookup, or a push
  buffer grouping;  // relates this device's ids to their keys, in a push or a pooled lookup
  buffer merging;   // numbers the keys that are pushed here
  routing_state latest;

  std::size_t bytes() const {
    return headers.bytes() + table.bytes() + scratch.bytes() + asked_keys.bytes() + staging.bytes() + fetched.bytes() +
           grouping.bytes() + merging.bytes() + latest.bytes();
  }
};

/// The transfers that swap the headers which partitioning left in `ring.headers`.
inline void add_header_transfers(const ring_state& ring, std::vector<transfer>& transfers) {
  const int n = ring.group.size();
  const int me = ring.group.me;
  std::byte* outgoing = ring.headers.data();
  std::byte* incoming = outgoing + n * sizeof(route_header);
  for (int i = 0; i < n; ++i) {
    if (i == me) continue;
    transfers.push_back(send_to(ring.group.members[i], outgoing + i * sizeof(route_header), sizeof(route_header)));
    transfers.push_back(receive_from(ring.group.members[i], incoming + i * sizeof(route_header), sizeof(route_header)));
  }
}

/// Completes the routing from the swapped headers. Blocks.
inline void read_headers(ring_state& ring, routing_state& routing, bool signed_keys) {
  const int n = ring.group.size();
  const int me = ring.group.me;
  ring.device->download(as_bytes(ring.host_headers.data()), ring.headers.data(), ring.headers.bytes());

  const std::span<route_header> mine(ring.host_headers.data(), n);
  const std::span<route_header> theirs(ring.host_headers.data() + n, n);
  theirs[me] = mine[me];
  routing.largest = 0;
  for (int i = 0; i < n; ++i) {
    const route_header& from = theirs[i];
    // Within a process, the device at fault throws and so ends the others' waits.
    if (from.misplaced != 0 && (i == me || !ring.devices->all_local())) {
      fail("ring_lookup: the partitioner gave owner ", from.owner, " for key ",
           signed_keys ? std::to_string(from.key) : std::to_string(static_cast<std::uint64_t>(from.key)), " on device ",
           ring.group.members[i], "; owners must be 0 to ", n - 1);
    }
    require(from.arguments == ring.arguments, "ring_lookup: the rings of devices ", ring.group.members[me], " and ",
            ring.group.members[i], " differ in key size, row width, chunk_rows or peers_per_step");
    routing.largest = greater(routing.largest, from.largest);
  }
  routing.wanted.assign(n, [&](int i) { return mine[i].count; });
  routing.asked.assign(n, [&](int i) { return i == me ? 0 : theirs[i].count; });
  routing.members = ring.members;
  routing.distinct = ring.options.deduplicate;
}

/// Collective; blocks.
inline void exchange_headers(ring_state& ring, routing_state& routing, bool signed_keys) {
  ring.transfers.clear();
  add_header_transfers(ring, ring.transfers);
  exchange link(*ring.device, ring.op);
  link.post_uncounted(ring.group, ring.transfers);
  link.finish();
  read_headers(ring, routing, signed_keys);
}

}  // namespace meshax::detail
