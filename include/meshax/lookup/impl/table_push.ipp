#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <meshax/lookup/table_push.hpp>

namespace meshax::detail {

void agree_on_room(const ring_state& ring, std::span<const pushed_sums> legs, function_ref<void()> require_room) {
  // A table that is younger than the routing is not in its counts.
  const auto capped = [](const pushed_sums& leg) { return leg.routing->capped || leg.capped; };
  if (ring.group.size() == 1 || std::ranges::none_of(legs, capped)) return require_room();

  std::array<char, 512> complaint{};
  try {
    require_room();
  } catch (const table_full& cause) {
    std::string_view(cause.what()).copy(complaint.data(), complaint.size() - 1);
  }
  const operation op{"ring_push's agreement on room"};
  const std::vector<char> firsts = ring.device->gather_on_host<char>(op, ring.group, std::span(complaint).first(1));
  const auto full = std::ranges::find_if(firsts, [](char first) { return first != 0; });
  if (full == firsts.end()) return;
  const std::vector<char> all = ring.device->gather_on_host<char>(op, ring.group, complaint);
  const std::string_view cause = &all[(full - firsts.begin()) * complaint.size()];
  throw table_full(concat(cause, ". No device of the ring took the step"));
}

}  // namespace meshax::detail
