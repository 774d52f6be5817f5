#pragma once

#include <algorithm>

#include <meshax/lookup/table_room.hpp>

namespace meshax::detail {

/// What a group's latest exchange of counts said of its devices' tables. All of them know the same.
struct room_outlook {
  std::uint64_t group;
  bool capped = false;  // whether any table can fill
  bool tight = false;   // whether one might, with the keys of the routings that exist
};

struct room_notes {
  std::vector<std::weak_ptr<const table_room>> capped;
  std::vector<std::weak_ptr<index_t>> expected_keys;  // that each routing may bring to those tables
  std::vector<room_outlook> outlooks;
};

inline room_outlook& outlook_of(const ring_state& ring) {
  std::vector<room_outlook>& all = ring.device->attached<room_notes>().outlooks;
  const std::uint64_t group = ring.group.fingerprint();
  const auto ours = std::ranges::find(all, group, &room_outlook::group);
  return ours != all.end() ? *ours : all.emplace_back(room_outlook{group});
}

void note_capped_table(device_context& device, const std::shared_ptr<const table_room>& table) {
  has_capped_table(device);  // forgets those that have gone
  device.attached<room_notes>().capped.emplace_back(table);
}

bool has_capped_table(device_context& device) {
  std::erase_if(device.attached<room_notes>().capped, [](const auto& table) { return table.expired(); });
  return !device.attached<room_notes>().capped.empty();
}

std::int32_t announce_room(const ring_state& ring, routing_state& routing) {
  if (ring.devices->all_local() || !has_capped_table(*ring.device)) return endless_room;
  room_notes& notes = ring.device->attached<room_notes>();
  index_t room = endless_room - 1;
  for (const auto& each : notes.capped) {
    if (const auto table = each.lock()) room = lesser(room, table->most - (table->evicts ? 0 : table->size));
  }
  if (routing.expected_keys == nullptr)
    notes.expected_keys.push_back(routing.expected_keys = std::make_shared<index_t>());
  *routing.expected_keys = 0;
  std::erase_if(notes.expected_keys, [](const auto& keys) { return keys.expired(); });
  for (const auto& each : notes.expected_keys) {
    if (const auto keys = each.lock()) room -= *keys;
  }
  *routing.expected_keys = routing.ids;  // for the later legs of this exchange, as a bound on the keys that it keeps
  return static_cast<std::int32_t>(greater(-1, room));
}

void note_room(const ring_state& ring, const routing_state& routing, index_t& coming) {
  if (ring.devices->all_local()) return;
  if (routing.expected_keys != nullptr)
    *routing.expected_keys = routing.wanted[ring.group.me].size() + routing.asked.total();
  std::int32_t least = endless_room;
  for (int i = 0; i < ring.group.size(); ++i) {
    coming += ring.counts.on_host.from(i).largest;
    least = std::min(least, ring.counts.on_host.from(i).room);
  }
  room_outlook& outlook = outlook_of(ring);
  outlook.capped = least != endless_room;
  outlook.tight = room_after(least, coming) < 0;
}

bool agrees_on_room(const ring_state& ring, bool hides_table) {
  if (ring.group.size() == 1) return false;
  if (ring.devices->all_local()) return true;
  const room_outlook& outlook = outlook_of(ring);
  return outlook.capped && (ring.device->backend()->on_host() || outlook.tight || hides_table);
}

}  // namespace meshax::detail
