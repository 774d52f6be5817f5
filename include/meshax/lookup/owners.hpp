#pragma once

// Checks that all who name a key's owner agree: the devices of a ring, a routing's maker and its user, and the rings
// that fill and serve a table.
//
// Partitioners of one type and with the same bytes are taken to agree. Others may agree all the same, as when each
// points to its own device's copy of a map, and are asked about the keys at hand. They are never asked about keys that
// the program did not give, which such a map might lack.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include <meshax/core/call_on.hpp>
#include <meshax/lookup/partitioner.hpp>
#include <meshax/lookup/ring_state.hpp>
#include <meshax/primitives/atomics.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

template <class Partitioner>
struct typed_ring_state : ring_state {
  index_t width;
  Partitioner partitioner;
};

template <class Platform, class Key, class Partitioner>
struct mark_stray_step {
  const Key* keys;
  interval range;
  int owner;
  int devices;
  id_index* stray;
  held_function<Platform::on_host, Partitioner> partitioner;

  MESHAX_HOST_DEVICE void operator()(index_t offset) const {
    const index_t i = range.start + offset;
    if (static_cast<index_t>(call_on<Platform::on_host>(partitioner, keys[i], devices)) != owner)
      step_atomics<Platform>::compare_exchange(*stray, no_id, static_cast<id_index>(i));
  }
};

template <class Platform, class Key, class Partitioner>
auto mark_stray(const ring_state& ring, const std::byte* keys, interval range, int owner) {
  const host_call_scope scope;
  for_each_item<Platform>(
      *ring.device->backend(), range.size(),
      mark_stray_step<Platform, Key, Partitioner>{reinterpret_cast<const Key*>(keys), range, owner, ring.group.size(),
                                                  ring.stray.as<id_index>(),
                                                  static_cast<const typed_ring_state<Partitioner>&>(ring).partitioner});
}

template <class Platform, class Key, class Partitioner>
auto describe_partitioner([[maybe_unused]] const Partitioner& partitioner) {
  partitioner_facts facts{.type = type_fingerprint<Partitioner>(),
                          .built_in = built_in_partitioner<Partitioner>,
                          .signed_keys = std::is_signed_v<Key>,
                          .mark_stray = &mark_stray<Platform, Key, Partitioner>};
  if constexpr (std::is_empty_v<Partitioner>) {
    facts.bytes = 0;
  } else if constexpr (std::has_unique_object_representations_v<Partitioner>) {
    std::uint64_t hash = 0;
    for (const std::byte part : std::as_bytes(std::span(&partitioner, 1))) hash = fingerprint(hash, part);
    facts.bytes = hash;
  }
  return facts;
}

/// One of the keys in `range`, as text, that the ring's partitioner does not give to `owner`. The keys are in the
/// device's memory. Blocks.
MESHAX_INLINE std::optional<std::string> find_stray(const ring_state& ring, const std::byte* keys, interval range,
                                                    int owner);

/// What a device tells the others about its partitioner. Where two differ, they confirm the batch's owners.
/// No two devices have the same `owners`, which is what a partitioner that is not yet trusted gives.
MESHAX_INLINE std::uint64_t partitioner_token(const ring_state& ring);

/// Throws unless this device's partitioner, too, gives it the keys that the others send. Collective; blocks.
[[gnu::cold]] MESHAX_INLINE void confirm_owners(ring_state& ring, const routing_state& routing);

/// Throws unless the ring would have made the same routing. It blocks if the partitioners' bytes cannot tell.
MESHAX_INLINE void require_routing_of(const ring_state& ring, const routing_state& routing, std::string_view call);

/// The partitioners that are known to give a table's keys to its device. None, until a ring or a restore fills it.
class key_placement {
 public:
  /// Whether the keys have to be checked before `ring` may serve the table.
  MESHAX_INLINE bool in_doubt(const ring_state& ring) const;

  /// Throws if there is a `stray` among the table's `count` keys: one that the ring gives to another device.
  MESHAX_INLINE void confirm(const ring_state& ring, const std::optional<std::string>& stray, index_t count);

  /// The ring is about to insert keys.
  void filled_by(const ring_state& ring) {
    if (known_[0] == 0) known_[0] = ring.owners;
  }

 private:
  std::array<std::uint64_t, 8> known_{};  // the latest first
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/owners.ipp>
#endif
