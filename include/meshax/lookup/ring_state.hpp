#pragma once

// What a ring and a routing hold, free of types.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <meshax/lookup/lookup_notes.hpp>
#include <meshax/primitives/id_index.hpp>
#include <meshax/ring/counts.hpp>
#include <meshax/ring/schedule.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// While it lives, the tables that served a batch evict none of its keys.
using batch_lease = std::shared_ptr<char>;

/// A table's entry for each key that a routing brings here.
struct kept_entries {
  buffer entries;
  std::weak_ptr<const void> table{};
  std::uint64_t order = 0;    // of the keys, which depends on the ring's ticks
  std::uint64_t version = 0;  // of the table; zero if they are not valid
  bool complete = false;      // whether the missing keys were inserted
};

/// Where one batch's ids go, and whose keys come here.
struct routing_state {
  explicit routing_state(const std::shared_ptr<device_backend>& backend)
      : keys(backend), links(backend), heads(backend), starts(backend) {}

  index_t ids = 0;
  buffer keys;  // the keys to fetch, grouped by owner

  // On a GPU, links[i] is the position of id i's key. On a CPU, `links` lists the ids key by key, and heads[k] is
  // where those of key k start.
  buffer links;
  buffer heads;
  buffer starts;  // on a GPU, of each owner's keys

  ring_ranges wanted;  // parts of `keys`, by owner
  ring_ranges asked;   // the keys that come here, by sender; empty for this device's own
  index_t largest = 0;
  std::uint64_t members = 0;   // of the ring that made it
  std::uint64_t owners = 0;    // likewise
  std::uint64_t identity = 0;  // of that ring and of every device's partitioner; equal on all of them
  bool distinct = false;       // whether `keys` is free of repeats
  mutable batch_lease lease;   // null until a table asks for it
  mutable std::vector<kept_entries> kept;
  std::shared_ptr<index_t> expected_keys;  // see announce_room

  /// The table's entries, or else a place for them. Valid until the next call.
  MESHAX_INLINE kept_entries& entries_in(const std::shared_ptr<const void>& table, std::uint64_t order) const;

  MESHAX_INLINE std::size_t bytes() const;
};

/// The advice of every operation on a ring.
inline constexpr std::string_view ring_advice =
    "every device must make its rings, and use them, in the same order, and with routings from the same call";

struct ring_state;

/// A ring's partitioner, free of types.
struct partitioner_facts {
  std::uint64_t type;
  std::optional<std::uint64_t> bytes{};  // a fingerprint, unless padding or ownership makes it meaningless
  bool built_in;
  bool signed_keys;

  /// If `ring.stray` holds no_id, puts there the position of a key in `range` whose owner is not `owner`.
  void (*mark_stray)(const ring_state& ring, const std::byte* keys, interval range, int owner);
};

/// A ring's settings and scratch memory.
struct ring_state {
  MESHAX_INLINE ring_state(std::shared_ptr<cluster> all, device_context& on, device_group along,
                           const ring_options& given, std::string_view type, std::size_t key_size, std::size_t row_size,
                           const partitioner_facts& partitioner);
  MESHAX_INLINE ring_state(ring_state&& other) noexcept;
  MESHAX_INLINE ring_state& operator=(ring_state&& other) noexcept;
  MESHAX_INLINE ~ring_state();

  /// Starts a collective call. Rings that are alike are told apart by the order in which they were made, among those
  /// that are left. A count of all rings would stay out of step for good after a body had failed on one device.
  MESHAX_INLINE void begin_call();

  /// A call with a routing swaps no counts, so its transfers must show that all devices brought the same one.
  void follow(const routing_state& routing) { arguments = fingerprint(arguments, routing.identity); }

  std::shared_ptr<cluster> devices;
  device_context* device;
  device_group group;
  std::uint64_t members;
  ring_options options;
  operation op;
  std::uint64_t kind;           // the settings that must agree
  std::uint64_t arguments = 0;  // those, and which ring of that kind this is
  partitioner_facts facts;
  std::uint64_t owners;        // equal for two rings of a device only if they give it the same keys; never zero
  index_t confirmed_keys = 0;  // on which the devices' partitioners have agreed, at least
  std::shared_ptr<ring_mark> mark;
  index_t key_bytes;
  index_t row_bytes;

  device_counts counts;  // of keys
  std::vector<transfer> transfers;
  buffer table;  // finds repeated ids
  index_t recent_keys = 0;
  buffer scratch;
  buffer asked_keys;     // in the order of tick_plan
  buffer staging;        // rows on their way to or from other devices
  buffer fetched;        // one row for each key: of a lookup on a GPU, a pooled lookup, or a push
  buffer grouping;       // relates this device's ids to their keys, in a push or a pooled lookup
  buffer merging;        // numbers the keys that are pushed here
  buffer partials;       // on a GPU, the sums of the keys that span teams
  buffer labels;         // each id's bag, in a push
  buffer arrival_order;  // on a GPU, the keys that are pushed here, sorted
  mutable buffer stray;
  routing_state latest;

  std::size_t bytes() const {
    return counts.on_device.bytes() + counts.relay.bytes() + table.bytes() + scratch.bytes() + asked_keys.bytes() +
           staging.bytes() + fetched.bytes() + grouping.bytes() + merging.bytes() + partials.bytes() + labels.bytes() +
           arrival_order.bytes() + stray.bytes() + latest.bytes();
  }
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/ring_state.ipp>
#endif
