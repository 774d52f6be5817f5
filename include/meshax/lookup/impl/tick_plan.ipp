#pragma once

#include <utility>

#include <meshax/lookup/tick_plan.hpp>

namespace meshax::detail {

tick_plan::tick_plan(ring_state& ring, const routing_state& routing)
    : ring_(ring),
      routing_(routing),
      schedule_(ring.group, ring.options, routing.largest, ring.row_bytes),
      own_(routing.wanted[ring.group.me]),
      in_tick_order_(!ring.device->backend()->on_host() && schedule_.peers_a_step() > 1) {
  require(arrivals() <= most_ids, arrivals(), " keys come to one device of a ring, over the limit of ", most_ids);
  if (routing.asked.total() > 0) ring.asked_keys.reserve<std::byte>(arrivals() * ring.key_bytes);
}

index_t tick_plan::arrivals_before(index_t step) const {
  // The steps' senders lie one behind the other.
  const int n = ring_.group.size();
  const int last = ring_.group.me - static_cast<int>(lesser(step * schedule_.peers_a_step(), n - 1));
  const ring_ranges& asked = routing_.asked;
  const index_t beyond = last >= 0 ? asked[last].start : asked[last + n].start - asked.total();
  return own_.size() + asked[ring_.group.me].start - beyond;
}

void tick_plan::for_each_piece(index_t tick, function_ref<void(const tick_piece&)> f) const {
  if (tick >= ticks()) return;
  const index_t step = tick / schedule_.chunks_a_step();
  const index_t chunk = tick % schedule_.chunks_a_step();
  const auto chunk_from = [&](int behind) { return schedule_.chunk_of({0, routing_.asked[behind].size()}, chunk); };
  index_t next = arrivals_before(step);
  if (in_tick_order_)
    schedule_.for_each_peer(step, [&](int /*ahead*/, int behind) { next += chunk_from(behind).start; });
  schedule_.for_each_peer(step, [&](int ahead, int behind) {
    const interval rows = chunk_from(behind);
    const index_t start = next + (in_tick_order_ ? 0 : rows.start);
    f({ring_.group.members[ahead],
       ring_.group.members[behind],
       schedule_.chunk_of(routing_.wanted[ahead], chunk),
       {start, start + rows.size()}});
    next += in_tick_order_ ? rows.size() : routing_.asked[behind].size();
  });
}

void tick_plan::add_keys(int first, int stop, std::vector<transfer>& to) const {
  const auto add = [&](const tick_piece& piece) {
    if (piece.wanted.size() > 0)
      to.push_back(send_to(piece.ahead, wanted_key(piece.wanted.start), piece.wanted.size() * ring_.key_bytes));
    if (piece.arrivals.size() > 0)
      to.push_back(receive_from(piece.behind, key_of(piece.arrivals.start), piece.arrivals.size() * ring_.key_bytes));
  };
  if (in_tick_order_) {
    const index_t chunks = schedule_.chunks_a_step();
    for (index_t tick = first * chunks; tick < stop * chunks; ++tick) for_each_piece(tick, add);
    return;
  }
  index_t next = arrivals_before(first);
  for (int step = first; step < stop; ++step) {
    schedule_.for_each_peer(step, [&](int ahead, int behind) {
      const index_t start = std::exchange(next, next + routing_.asked[behind].size());
      add({ring_.group.members[ahead], ring_.group.members[behind], routing_.wanted[ahead], {start, next}});
    });
  }
}

std::byte* tick_plan::key_of(index_t arrival) const {
  if (arrival < own_.size()) return wanted_key(own_.start + arrival);
  return ring_.asked_keys.data() + arrival * ring_.key_bytes;
}

arrived_keys tick_plan::keys() const {
  return {&routing_, in_tick_order_ ? fingerprint(schedule_.chunk_rows(), schedule_.peers_a_step()) : 0,
          routing_.asked.total() == 0 ? wanted_key(own_.start) : ring_.asked_keys.data(), arrivals()};
}

void tick_plan::join_keys() {
  if (std::exchange(joined_, true) || routing_.asked.total() == 0 || own_.size() == 0) return;
  ring_.device->backend()->copy_bytes(ring_.asked_keys.data(), wanted_key(own_.start), own_.size() * ring_.key_bytes);
}

}  // namespace meshax::detail
