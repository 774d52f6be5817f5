#pragma once

#include <algorithm>

#include <meshax/lookup/owners.hpp>

namespace meshax::detail {

/// Partitioners that have agreed on this many keys are taken to be the same.
inline constexpr index_t convincing_keys = 4096;

/// `mark()` calls mark_stray on some of `keys`.
inline std::optional<std::string> marked_stray(const ring_state& ring, const std::byte* keys,
                                               function_ref<void()> mark) {
  ring.device->backend()->fill(as_bytes(ring.stray.reserve<id_index>(1)), 0xff, sizeof(id_index));
  mark();
  id_index position = no_id;
  ring.device->download(as_bytes(&position), ring.stray.data(), sizeof(position));
  if (position == no_id) return std::nullopt;
  const auto text = [&](auto key) {
    ring.device->download(as_bytes(&key), keys + position * ring.key_bytes, sizeof(key));
    return std::to_string(key);
  };
  if (ring.key_bytes == 4) return ring.facts.signed_keys ? text(std::int32_t{}) : text(std::uint32_t{});
  return ring.facts.signed_keys ? text(std::int64_t{}) : text(std::uint64_t{});
}

std::optional<std::string> find_stray(const ring_state& ring, const std::byte* keys, interval range, int owner) {
  if (range.size() == 0) return std::nullopt;
  return marked_stray(ring, keys, [&] { ring.facts.mark_stray(ring, keys, range, owner); });
}

std::uint64_t partitioner_token(const ring_state& ring) {
  if (ring.facts.built_in) return 0;
  // Equal bytes may still lead to a global variable that differs by process or by GPU, which the first keys show.
  const bool trusted = ring.confirmed_keys >= convincing_keys && !ring.device->options().checked;
  return trusted && ring.facts.bytes ? *ring.facts.bytes : ring.owners;
}

void confirm_owners(ring_state& ring, const routing_state& routing) {
  if (routing.largest == 0) return;
  auto* asked = ring.asked_keys.reserve<std::byte>(routing.asked.total() * ring.key_bytes);
  ring.transfers.clear();
  for (int i = 0; i < ring.group.size(); ++i) {
    if (i == ring.group.me) continue;
    const int peer = ring.group.members[i];
    if (const interval out = routing.wanted[i]; out.size() > 0) {
      ring.transfers.push_back(
          send_to(peer, routing.keys.data() + out.start * ring.key_bytes, out.size() * ring.key_bytes));
    }
    if (const interval in = routing.asked[i]; in.size() > 0)
      ring.transfers.push_back(receive_from(peer, asked + in.start * ring.key_bytes, in.size() * ring.key_bytes));
  }
  exchange link(*ring.device, ring.op);
  link.post_uncounted(ring.group, ring.transfers);
  link.finish();
  if (const auto key = find_stray(ring, asked, {0, routing.asked.total()}, ring.group.me)) {
    fail("ring_lookup: the devices' partitioners disagree: another device sends key ", *key, " to device ",
         ring.device->id(), ", whose own partitioner names another owner; give every device the same partitioner");
  }
  ring.confirmed_keys += routing.largest;
}

void require_routing_of(const ring_state& ring, const routing_state& routing, std::string_view call) {
  require(routing.keys.backend() == ring.device->backend() && routing.members == ring.members, call,
          ": the routing was made on another device, over other axes or with another partitioner");
  if (routing.owners == ring.owners) return;
  const auto key = marked_stray(ring, routing.keys.data(), [&] {
    for (int i = 0; i < ring.group.size(); ++i) ring.facts.mark_stray(ring, routing.keys.data(), routing.wanted[i], i);
  });
  if (key) {
    fail(call, ": the routing was made with another partitioner, which names another owner for key ", *key,
         "; route the ids with this ring");
  }
}

bool key_placement::in_doubt(const ring_state& ring) const {
  return known_[0] != 0 && std::ranges::find(known_, ring.owners) == known_.end();
}

void key_placement::confirm(const ring_state& ring, const std::optional<std::string>& stray, index_t count) {
  if (stray) {
    fail("the embedding table of device ", ring.device->id(), " holds key ", *stray,
         ", which this ring's partitioner gives to another device; the table was filled or restored through a ring "
         "with another partitioner, so use one partitioner for its lookups, pushes and checkpoint items");
  }
  if (count < convincing_keys) known_ = {};
  std::shift_right(known_.begin(), known_.end(), 1);
  known_[0] = ring.owners;
}

}  // namespace meshax::detail
