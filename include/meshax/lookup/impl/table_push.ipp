#pragma once

#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <vector>

#include <meshax/lookup/scoped_note.hpp>
#include <meshax/lookup/table_push.hpp>
#include <meshax/lookup/table_room.hpp>

namespace meshax::detail {

/// What a ring's devices have told each other.
struct room_vote {
  std::string complaint;  // of the first device that has one
  bool more = false;      // whether any device may take another step
  bool can_fill = false;  // whether any has a table with a cap

  static room_vote take(const ring_state& ring, std::string_view complaint, bool more) {
    enum : char { full = 1, steps = 2, capped = 4 };
    const operation op{"ring_push's agreement on room"};
    const auto mine = static_cast<char>((complaint.empty() ? 0 : full) | (more ? steps : 0) |
                                        (has_capped_table(*ring.device) ? capped : 0));
    const std::vector<char> all = ring.device->gather_on_host(op, ring.group, std::span(&mine, 1));
    const auto first_with = [&](char flag) {
      return std::ranges::find_if(all, [flag](char vote) { return (vote & flag) != 0; });
    };
    room_vote result{{}, first_with(steps) != all.end(), first_with(capped) != all.end()};
    if (first_with(full) == all.end()) return result;
    std::array<char, 512> text{};
    complaint.copy(text.data(), text.size() - 1);
    result.complaint =
        &ring.device->gather_on_host<char>(op, ring.group, text)[(first_with(full) - all.begin()) * text.size()];
    return result;
  }

  static room_vote before_step(const ring_state& ring, function_ref<void()> require_room, bool more) {
    std::string complaint;
    try {
      require_room();
    } catch (const table_full& cause) {
      complaint = concat(cause.what(), ". No device of the ring took the step");
    }
    return take(ring, complaint, more);
  }
};

running_push::running_push(std::span<pushed_sums> all) : legs(all) {
  if (std::ranges::count(legs, nullptr, &pushed_sums::table) != 0) return;
  for (pushed_sums& leg : legs) leg.fused = std::ranges::count(legs, leg.table, &pushed_sums::table) == 1;
}

bool running_push::leads(const pushed_sums& leg) const {
  return leg.table != nullptr && &*std::ranges::find(legs, leg.table, &pushed_sums::table) == &leg;
}

void running_push::agree_on_room(function_ref<void()> await_keys, function_ref<void()> close) {
  const auto require_room = [&] {
    for (const pushed_sums& leg : legs) {
      if (!leads(leg) || leg.step->has_room(legs)) continue;
      await_keys();
      leg.step->require_room(legs);
    }
  };
  const bool hides_table = std::ranges::any_of(legs, &pushed_sums::hides_table);
  // Where the others expect no vote, a table that is full after all fails the call like any other error of one device.
  if (!agrees_on_room(*legs[0].ring, hides_table)) return require_room();
  const room_vote vote = room_vote::before_step(*legs[0].ring, require_room, hides_table);
  agrees_ = vote.more && vote.can_fill;
  if (vote.complaint.empty()) return;
  close();
  throw table_full(vote.complaint);
}

void running_push::agree_on_step(function_ref<void()> require_room) const {
  if (!agrees_) return;
  const room_vote vote = room_vote::before_step(*legs[0].ring, require_room, /*more=*/true);
  if (!vote.complaint.empty()) throw table_full(vote.complaint);
}

void running_push::finish(function_ref<void(std::size_t)> update) const {
  const ring_state& ring = *legs[0].ring;
  std::exception_ptr failure;
  std::string complaint;
  std::size_t i = 0;
  try {
    const scoped_note pushing(notes_of(*ring.device).pushing, *this);
    for (; i < legs.size(); ++i) {
      const traced span(legs[i].fused ? nullptr : ring.device->tracing(), "update keys");
      if (legs[i].table == nullptr) update(i);
      if (leads(legs[i])) legs[i].step->finish_step(legs);
    }
  } catch (const table_full& cause) {
    failure = std::current_exception();
    complaint = cause.what();
  } catch (...) {
    failure = std::current_exception();
    // The other devices take the steps that this one has not come to.
    for (; i < legs.size() && ring.group.size() > 1; ++i) {
      if (leads(legs[i])) legs[i].step->break_off();
    }
  }

  // The caller's code may take more steps on one device than on another, so those that have finished go on voting.
  room_vote vote{{}, agrees_};
  while (vote.more) vote = room_vote::take(ring, complaint, /*more=*/false);
  if (failure) std::rethrow_exception(failure);
  if (!vote.complaint.empty()) throw table_full(vote.complaint);
  // A table lets go of the batch in its step. The caller's own update may have stood for any table.
  for (const pushed_sums& leg : legs) {
    if (leg.table == nullptr) leg.arrived.routing->lease.reset();
  }
}

}  // namespace meshax::detail
