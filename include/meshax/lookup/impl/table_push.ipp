#pragma once

#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include <meshax/lookup/table_push.hpp>

namespace meshax::detail {

/// What a ring's devices have told each other.
struct room_vote {
  std::string complaint;  // of the first device that has one
  bool more = false;      // whether any device may want another vote

  static room_vote take(const ring_state& ring, std::string_view complaint, bool more) {
    const operation op{"ring_push's agreement on room"};
    const std::array<char, 2> mine{static_cast<char>(!complaint.empty()), static_cast<char>(more)};
    const auto all = ring.device->gather_on_host(op, ring.group, std::span(&mine, 1));
    room_vote result{{}, std::ranges::any_of(all, [](const auto& vote) { return vote[1] != 0; })};
    const auto full = std::ranges::find_if(all, [](const auto& vote) { return vote[0] != 0; });
    if (full == all.end()) return result;
    std::array<char, 512> text{};
    complaint.copy(text.data(), text.size() - 1);
    result.complaint = &ring.device->gather_on_host<char>(op, ring.group, text)[(full - all.begin()) * text.size()];
    return result;
  }

  /// Returns `more`, unless it throws.
  static bool before_step(const ring_state& ring, function_ref<void()> require_room, bool more) {
    std::string complaint;
    try {
      require_room();
    } catch (const table_full& cause) {
      complaint = concat(cause.what(), ". No device of the ring took the step");
    }
    const room_vote vote = take(ring, complaint, more);
    if (!vote.complaint.empty()) throw table_full(vote.complaint);
    return vote.more;
  }
};

void running_push::agree_on_step(function_ref<void()> require_room) const {
  if (agrees) room_vote::before_step(*legs[0].ring, require_room, /*more=*/true);
}

void finish_push(std::span<const pushed_sums> legs, function_ref<void()> require_room, function_ref<void()> update) {
  const ring_state& ring = *legs[0].ring;
  running_push push{legs};
  // A table that is younger than the routing is not in its counts.
  const auto capped = [](const pushed_sums& leg) { return leg.routing->capped || leg.capped; };
  if (ring.group.size() == 1 || std::ranges::none_of(legs, capped)) {
    require_room();
  } else {
    push.agrees = room_vote::before_step(ring, require_room, std::ranges::any_of(legs, &pushed_sums::hides_table));
  }

  std::exception_ptr failure;
  std::string complaint;
  const running_push* outer = std::exchange(ring.device->notes().pushing, &push);
  try {
    update();
  } catch (const table_full& cause) {
    failure = std::current_exception();
    complaint = cause.what();
  } catch (...) {
    failure = std::current_exception();
  }
  ring.device->notes().pushing = outer;

  // The caller's code may take more steps on one device than on another, so those that have finished go on voting.
  room_vote vote{{}, push.agrees};
  while (vote.more) vote = room_vote::take(ring, complaint, /*more=*/false);
  if (failure) std::rethrow_exception(failure);
  if (!vote.complaint.empty()) throw table_full(vote.complaint);
}

}  // namespace meshax::detail
