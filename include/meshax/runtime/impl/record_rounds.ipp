#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include <meshax/core/arithmetic.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

inline void copy_run(local_copy copy, std::byte* to, const std::byte* from, index_t bytes) {
  if (bytes != 0 && to != from) copy({to, from, bytes, {}, {}, {}});
}

std::size_t record_rounds::scratch_bytes(int members, std::size_t mine_bytes, std::size_t all_bytes) {
  if (members <= most_direct) return 0;
  if (mine_bytes != all_bytes) return all_bytes;
  return 2 * ((all_bytes + members - 1) / members) * std::bit_ceil(static_cast<unsigned>(members));
}

std::optional<std::array<transfer, 2>> record_rounds::next(local_copy copy) {
  const int reach = reach_;
  reach_ *= 2;
  const parcels round = group_.size() <= most_direct ? step_directly(reach, copy)
                        : one_each_                  ? step_one_each(reach, copy)
                                                     : step_gather(reach, copy);
  if (reach >= group_.size()) return std::nullopt;
  return std::array{send_to(group_.members[ahead(reach)], round.outgoing, round.sent),
                    receive_from(group_.members[behind(reach)], round.incoming, round.received)};
}

record_rounds::parcels record_rounds::step_directly(int reach, local_copy copy) const {
  const auto record_for = [&](int member) { return mine_ + (one_each_ ? start(member) : 0); };
  const index_t own = run_bytes(group_.me, 1);
  if (reach < group_.size())
    return {record_for(ahead(reach)), own, all_ + start(behind(reach)), run_bytes(behind(reach), 1)};
  copy_run(copy, all_ + start(group_.me), record_for(group_.me), own);
  return {};
}

// The scratch memory fills from its end: with this member's record, and before it those of the members behind.
record_rounds::parcels record_rounds::step_gather(int reach, local_copy copy) const {
  const int n = group_.size();
  const int me = group_.me;
  std::byte* end = scratch_ + start(n);
  if (reach == 1) copy_run(copy, end - run_bytes(me, 1), mine_, run_bytes(me, 1));
  if (reach < n) {
    const int count = std::min(reach, n - reach);
    const index_t sent = run_bytes(me, count);
    return {end - sent, sent, end - run_bytes(me, reach + count), run_bytes(behind(reach), count)};
  }
  copy_run(copy, all_, end - start(me + 1), start(me + 1));
  copy_run(copy, all_ + start(me + 1), scratch_, start(n) - start(me + 1));
  return {};
}

// Slot j starts with the record for the member j places ahead, which moves on in the rounds of the bits of j. So it
// ends with the record from the member j places behind. Slots past the last are packed and unpacked with the rest,
// which saves a copy, but are never sent.
record_rounds::parcels record_rounds::step_one_each(int reach, local_copy copy) const {
  const int n = group_.size();
  const int me = group_.me;
  const auto slot = [&](index_t j) { return scratch_ + j * bytes_; };
  // Copies `runs` runs of `length` records. The steps between them count records too.
  const auto copy_spaced = [&](std::byte* to, int to_step, const std::byte* from, int from_step, index_t runs,
                               int length) {
    if (runs * bytes_ == 0) return;
    copy(plan_copy({to, make_dims(to_step * bytes_)}, {from, make_dims(from_step * bytes_)}, make_dims(runs),
                   length * bytes_));
  };
  const index_t slots = std::bit_ceil(static_cast<unsigned>(n));
  std::byte* outgoing = slot(slots);
  std::byte* incoming = slot(slots + slots / 2);
  if (const int before = reach / 2; before != 0) {
    copy_spaced(slot(before), reach, incoming, before, ceil_div(n - before, reach), before);
  } else {
    copy_run(copy, slot(0), mine_ + start(me), start(n - me));
    copy_run(copy, slot(n - me), mine_, start(me));
  }
  if (reach < n) {
    const int period = 2 * reach;
    copy_spaced(outgoing, reach, slot(reach), period, ceil_div(n - reach, period), reach);
    const index_t moved = start(n / period * reach + std::max(n % period - reach, 0));
    return {outgoing, moved, incoming, moved};
  }
  copy_spaced(all_, 1, slot(me), -1, me + 1, 1);
  copy_spaced(all_ + start(me + 1), 1, slot(n - 1), -1, n - 1 - me, 1);
  return {};
}

index_t record_rounds::run_bytes(int last, int count) const {
  const int first = last + 1 - count;
  return start(last + 1) - (first >= 0 ? start(first) : start(first + group_.size()) - start(group_.size()));
}

void exchange_in_rounds(const device_group& group, std::span<const std::byte> mine, std::span<std::byte> all,
                        round_trip swap) {
  std::vector<std::byte> scratch(record_rounds::scratch_bytes(group.size(), mine.size(), all.size()));
  record_rounds rounds(group, mine, all, scratch.data());
  const auto copy = [](const strided_copy& plan) { copy_on_host(plan); };
  while (const auto round = rounds.next(copy)) swap(*round);
}

}  // namespace meshax::detail
