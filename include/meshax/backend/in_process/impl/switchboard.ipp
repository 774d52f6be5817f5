#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <thread>

#include <meshax/backend/in_process/switchboard.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

switchboard::switchboard(device_threads& threads) : threads_(threads), ports_(threads.size()), notes_(threads) {
  for (port& p : ports_) p.unmatched.resize(2 * std::bit_ceil(std::min<std::size_t>(ports_.size(), 64)));
}

ticket switchboard::post(int me, const operation& op, std::span<const transfer> transfers) {
  port& mine = ports_[me];
  const ticket posted = ++mine.posts;
  for (const transfer& t : transfers) {
    message& m = open_message(mine);
    m.op = op;
    m.what = t;
    m.posted = posted;
    match(me, m);
    notes_.count_message(me, t.peer);
  }
  return posted;
}

void switchboard::join(int me, ticket posted) {
  port& mine = ports_[me];
  for (;;) {
    const std::uint32_t seen = threads_.signals(me);
    if (try_join(me, posted)) return;
    threads_.wait_for_signal(me, seen, [&] {
      const message& m = *mine.open.front();
      return concat("waiting in ", m.op, m.what.sends ? " to send to device " : " to receive from device ",
                    m.what.peer);
    });
  }
}

bool switchboard::try_join(int me, ticket posted) {
  port& mine = ports_[me];
  do {
    close_delivered(mine);
    if (mine.open.empty() || mine.open.front()->posted > posted) return true;
    // A device's own receives come first: that splits the copying evenly when all are waiting.
  } while (deliver_some(me, posted, false) || deliver_some(me, posted, true));
  return false;
}

void switchboard::exchange_records(int me, const operation& op, const device_group& group,
                                   std::span<const std::byte> mine, std::span<std::byte> all) {
  if (group.size() > most_near_peers)
    return exchange_in_rounds(group, mine, all, [&](std::span<const transfer> round) { complete(me, op, round); });
  copy_own_record(group, mine, all);
  if (!notes_.takes(all.size() / group.members.size())) return complete(me, op, record_transfers(group, mine, all));
  try {
    swap_notes(me, op, group, mine, all);
  } catch (...) {
    abandon(me);
    throw;
  }
}

void switchboard::complete(int me, const operation& op, std::span<const transfer> transfers) {
  try {
    join(me, post(me, op, transfers));
  } catch (...) {
    abandon(me);
    throw;
  }
}

void switchboard::abandon(int me) noexcept {
  threads_.abort(me);
  port& mine = ports_[me];
  for (message* m : mine.open) {
    withdraw(me, *m);
    while (m->state.load() == stage::copying) std::this_thread::yield();
    mine.spare.push_back(m);
  }
  mine.open.clear();
}

void switchboard::swap_notes(int me, const operation& op, const device_group& group, std::span<const std::byte> mine,
                             std::span<std::byte> all) {
  const std::size_t bytes = all.size() / group.members.size();
  const auto record_for = [&](int i) { return mine.subspan(mine.size() == all.size() ? i * bytes : 0, bytes); };
  const std::uint64_t subject = note_board::subject_of(op, bytes);
  std::uint64_t open = 0;
  for (int i = 0; i < group.size(); ++i) {
    if (i == group.me) continue;
    notes_.leave(me, group.members[i], subject, record_for(i));
    open |= std::uint64_t{1} << i;
  }
  ticket posted = 0;
  for (int i = 0; open != 0; open ^= std::uint64_t{1} << i) {
    const auto find_answer = [&] {
      for (std::uint64_t left = open; left != 0; left &= left - 1) {
        i = std::countr_zero(left);
        if (notes_.answered(me, group.members[i])) return true;
      }
      return false;
    };
    threads_.wait_until(me, find_answer, [&] {
      return concat("waiting in ", op, " to receive from device ", group.members[std::countr_zero(open)]);
    });
    const int peer = group.members[i];
    const std::span<std::byte> theirs = all.subspan(i * bytes, bytes);
    if (notes_.take(me, peer, subject, theirs)) continue;
    posted =
        post(me, op, std::array{send_to(peer, record_for(i).data(), bytes), receive_from(peer, theirs.data(), bytes)});
  }
  if (posted != 0) join(me, posted);
}

switchboard::message& switchboard::open_message(port& mine) const {
  if (mine.spare.empty()) {
    // The number of open messages depends on timing. Growing in large steps keeps later calls from allocating.
    const std::size_t peers = std::ssize(ports_) <= most_near_peers ? ports_.size() : 6;
    const std::size_t total = std::max(2 * mine.storage.size(), 8 * peers + 16);
    mine.open.reserve(total);
    mine.spare.reserve(total);
    while (mine.storage.size() < total) mine.spare.push_back(&mine.storage.emplace_back());
  }
  mine.open.push_back(mine.spare.back());
  mine.spare.pop_back();
  return *mine.open.back();
}

void switchboard::close_delivered(port& mine) {
  std::erase_if(mine.open, [&](message* m) {
    if (m->state.load(std::memory_order_acquire) != stage::delivered) return false;
    mine.spare.push_back(m);
    return true;
  });
}

switchboard::queue& switchboard::queue_of(int me, const message& m) {
  port& receiver = receiver_of(me, m);
  const int sender = m.what.sends ? me : m.what.peer;
  if (queue& known = place_of(receiver.unmatched, sender); known.sender == sender) return known;
  if (2 * receiver.senders >= receiver.unmatched.size()) {
    std::vector<queue> larger(2 * receiver.unmatched.size());
    for (const queue& each : receiver.unmatched) {
      if (each.sender >= 0) place_of(larger, each.sender) = each;
    }
    receiver.unmatched = std::move(larger);
  }
  ++receiver.senders;
  return place_of(receiver.unmatched, sender) = {sender};
}

switchboard::queue& switchboard::place_of(std::vector<queue>& table, int sender) {
  // An odd step that differs by sender leaves a run of neighbours at once.
  const std::size_t step = 2 * (sender / 64) + 65;
  for (std::size_t i = sender;; i += step) {
    queue& place = table[i & (table.size() - 1)];
    if (place.sender == sender || place.sender < 0) return place;
  }
}

void switchboard::match(int me, message& m) {
  {
    const std::lock_guard lock(receiver_of(me, m).lock);
    queue& waiting = queue_of(me, m);
    message* other = waiting.head;
    if (other == nullptr || other->what.sends == m.what.sends) {
      m.state.store(stage::unmatched, std::memory_order_relaxed);
      m.next = nullptr;
      (other == nullptr ? waiting.head : waiting.tail->next) = &m;
      waiting.tail = &m;
      return;
    }
    if (other->op != m.op || other->what.bytes != m.what.bytes) {
      m.state = stage::withdrawn;
      fail_disagreement({me, to_string(m.op), m.what.bytes, m.op.advice},
                        {m.what.peer, to_string(other->op), other->what.bytes});
    }
    waiting.head = other->next;
    m.partner = other;
    other->partner = &m;
    set_both(m, stage::matched);
  }
  threads_.signal(m.what.peer);
}

bool switchboard::deliver_some(int me, ticket posted, bool sends) {
  bool any = false;
  for (message* m : ports_[me].open) {
    if (m->posted > posted || (any && sends)) break;
    if (m->what.sends == sends && claim(me, *m)) {
      deliver(*m);
      any = true;
    }
  }
  return any;
}

bool switchboard::claim(int me, message& m) {
  if (m.state.load(std::memory_order_relaxed) != stage::matched) return false;
  const std::lock_guard lock(receiver_of(me, m).lock);
  if (m.state.load(std::memory_order_relaxed) != stage::matched) return false;
  set_both(m, stage::copying);
  return true;
}

void switchboard::deliver(message& m) {
  const transfer& from = m.what.sends ? m.what : m.partner->what;
  const transfer& to = m.what.sends ? m.partner->what : m.what;
  if (to.land) {
    to.land(to.cookie, from.data);
  } else if (to.bytes != 0) {
    std::memcpy(to.data, from.data, to.bytes);
  }
  set_both(m, stage::delivered);
  threads_.signal(m.what.peer);
}

void switchboard::withdraw(int me, message& m) {
  const std::lock_guard lock(receiver_of(me, m).lock);
  if (m.state.load() == stage::matched) {
    set_both(m, stage::withdrawn);
  } else if (m.state.load() == stage::unmatched) {
    // Everything in this queue is the device's own, and is being withdrawn too.
    queue& waiting = queue_of(me, m);
    for (message* own = waiting.head; own != nullptr; own = own->next) own->state = stage::withdrawn;
    waiting.head = nullptr;
  }
}

}  // namespace meshax::detail
