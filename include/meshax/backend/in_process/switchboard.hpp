#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include <meshax/backend/in_process/note_board.hpp>
#include <meshax/runtime/device_threads.hpp>
#include <meshax/runtime/disagreement.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// Pairs the sends and receives of one process's devices, and checks that the two ends agree. There is no copying
/// thread: whichever end has to wait delivers the message, so a transfer goes on while the other end computes.
class switchboard {
 public:
  explicit switchboard(device_threads& threads) : threads_(threads), ports_(threads.size()), notes_(threads) {
    for (port& p : ports_) p.unmatched.resize(ports_.size());
  }

  ticket post(int me, const operation& op, std::span<const transfer> transfers) {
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

  /// Returns once that post and all earlier ones are delivered.
  void join(int me, ticket posted) {
    port& mine = ports_[me];
    for (;;) {
      const std::uint32_t seen = threads_.signals(me);
      close_delivered(mine);
      if (mine.open.empty() || mine.open.front()->posted > posted) return;
      // A device's own receives come first: that splits the copying evenly when all are waiting.
      if (deliver_some(me, posted, false) || deliver_some(me, posted, true)) continue;
      threads_.wait_for_signal(me, seen, [&] {
        const message& m = *mine.open.front();
        return concat("waiting in ", m.op, m.what.sends ? " to send to device " : " to receive from device ",
                      m.what.peer);
      });
    }
  }

  void exchange_records(int me, const operation& op, const device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) {
    copy_own_record(group, mine, all);
    if (!notes_.takes(all.size() / group.members.size())) return complete(me, op, record_transfers(group, mine, all));
    try {
      swap_notes(me, op, group, mine, all);
    } catch (...) {
      abandon(me);
      throw;
    }
  }

  /// Posts and joins, and leaves nothing posted if that fails.
  void complete(int me, const operation& op, std::span<const transfer> transfers) {
    try {
      join(me, post(me, op, transfers));
    } catch (...) {
      abandon(me);
      throw;
    }
  }

  /// Withdraws the device's messages and aborts the run.
  void abandon(int me) noexcept {
    threads_.abort(me);
    port& mine = ports_[me];
    for (message* m : mine.open) {
      withdraw(me, *m);
      while (m->state.load() == stage::copying) std::this_thread::yield();
      mine.spare.push_back(m);
    }
    mine.open.clear();
  }

 private:
  enum class stage { unmatched, matched, copying, delivered, withdrawn };

  struct message {
    std::atomic<stage> state = stage::withdrawn;
    message* partner = nullptr;
    message* next = nullptr;
    transfer what;
    ticket posted = 0;
    operation op;
  };

  /// The unmatched messages from one device to another, oldest first: all sends, or all receives.
  struct queue {
    message* head = nullptr;
    message* tail = nullptr;
  };

  struct port {
    // The lock guards the queues, and every change of a message to this device except the last, to `delivered`.
    alignas(128) spin_lock lock;
    std::vector<queue> unmatched;  // by sender

    // For the device's own thread.
    alignas(128) ticket posts = 0;
    std::vector<message*> open;  // oldest first
    std::vector<message*> spare;
    std::deque<message> storage;
  };

  /// Attends to whichever peer answers first, since one that declines may be waiting for the messages.
  void swap_notes(int me, const operation& op, const device_group& group, std::span<const std::byte> mine,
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
      posted = post(me, op,
                    std::array{send_to(peer, record_for(i).data(), bytes), receive_from(peer, theirs.data(), bytes)});
    }
    if (posted != 0) join(me, posted);
  }

  static message& open_message(port& mine) {
    if (mine.spare.empty()) {
      // The number of open messages depends on timing. Growing in large steps keeps later calls from allocating.
      const std::size_t total =
          std::max(2 * mine.storage.size(), 8 * std::min<std::size_t>(mine.unmatched.size(), 64) + 16);
      mine.open.reserve(total);
      mine.spare.reserve(total);
      while (mine.storage.size() < total) mine.spare.push_back(&mine.storage.emplace_back());
    }
    mine.open.push_back(mine.spare.back());
    mine.spare.pop_back();
    return *mine.open.back();
  }

  static void close_delivered(port& mine) {
    std::erase_if(mine.open, [&](message* m) {
      if (m->state.load(std::memory_order_acquire) != stage::delivered) return false;
      mine.spare.push_back(m);
      return true;
    });
  }

  port& receiver_of(int me, const message& m) { return ports_[m.what.sends ? m.what.peer : me]; }
  queue& queue_of(int me, const message& m) { return receiver_of(me, m).unmatched[m.what.sends ? me : m.what.peer]; }

  void match(int me, message& m) {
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
        fail_disagreement({me, to_string(m.op), m.what.bytes}, {m.what.peer, to_string(other->op), other->what.bytes});
      }
      waiting.head = other->next;
      m.partner = other;
      other->partner = &m;
      set_both(m, stage::matched);
    }
    threads_.signal(m.what.peer);
  }

  static void set_both(message& m, stage next) {
    m.partner->state.store(next, std::memory_order_release);
    m.state.store(next, std::memory_order_release);
  }

  /// Delivers every matched receive up to `posted`, or one such send.
  bool deliver_some(int me, ticket posted, bool sends) {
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

  bool claim(int me, message& m) {
    if (m.state.load(std::memory_order_relaxed) != stage::matched) return false;
    const std::lock_guard lock(receiver_of(me, m).lock);
    if (m.state.load(std::memory_order_relaxed) != stage::matched) return false;
    set_both(m, stage::copying);
    return true;
  }

  void deliver(message& m) {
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

  void withdraw(int me, message& m) {
    const std::lock_guard lock(receiver_of(me, m).lock);
    if (m.state.load() == stage::matched) {
      set_both(m, stage::withdrawn);
    } else if (m.state.load() == stage::unmatched) {
      // Everything in this queue is the device's own, and is being withdrawn too.
      queue& waiting = queue_of(me, m);
      for (message* own = waiting.head; own != nullptr; own = own->next) own->state = stage::withdrawn;
      waiting = {};
    }
  }

  device_threads& threads_;
  std::vector<port> ports_;
  note_board notes_;
};

}  // namespace meshax::detail
