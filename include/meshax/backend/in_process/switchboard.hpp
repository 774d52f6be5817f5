#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <deque>
#include <span>
#include <string>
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
  explicit MESHAX_INLINE switchboard(device_threads& threads);
  MESHAX_INLINE ticket post(int me, const operation& op, std::span<const transfer> transfers);

  /// Returns once that post and all earlier ones are delivered.
  MESHAX_INLINE void join(int me, ticket posted);

  /// Delivers what it can of them, and says whether that was all.
  MESHAX_INLINE bool try_join(int me, ticket posted);

  MESHAX_INLINE void exchange_records(int me, const operation& op, const device_group& group,
                                      std::span<const std::byte> mine, std::span<std::byte> all);

  /// Posts and joins, and leaves nothing posted if that fails.
  MESHAX_INLINE void complete(int me, const operation& op, std::span<const transfer> transfers);

  /// Withdraws the device's messages and aborts the run.
  MESHAX_INLINE void abandon(int me) noexcept;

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
    int sender = -1;
    message* head = nullptr;
    message* tail = nullptr;
  };

  struct port {
    // The lock guards the queues, and every change of a message to this device except the last, to `delivered`.
    alignas(128) spin_lock lock;
    std::vector<queue> unmatched;  // a hash table of the senders so far, so that memory does not grow with the pairs
    std::size_t senders = 0;

    // For the device's own thread.
    alignas(128) ticket posts = 0;
    std::vector<message*> open;  // oldest first
    std::vector<message*> spare;
    std::deque<message> storage;
  };

  /// Attends to whichever peer answers first, since one that declines may be waiting for the messages.
  MESHAX_INLINE void swap_notes(int me, const operation& op, const device_group& group, std::span<const std::byte> mine,
                                std::span<std::byte> all);

  MESHAX_INLINE message& open_message(port& mine) const;
  static MESHAX_INLINE void close_delivered(port& mine);

  port& receiver_of(int me, const message& m) { return ports_[m.what.sends ? m.what.peer : me]; }
  MESHAX_INLINE queue& queue_of(int me, const message& m);

  /// The sender's queue, or the free place for it.
  static MESHAX_INLINE queue& place_of(std::vector<queue>& table, int sender);

  MESHAX_INLINE void match(int me, message& m);

  static void set_both(message& m, stage next) {
    m.partner->state.store(next, std::memory_order_release);
    m.state.store(next, std::memory_order_release);
  }

  /// Delivers every matched receive up to `posted`, or one such send.
  MESHAX_INLINE bool deliver_some(int me, ticket posted, bool sends);

  MESHAX_INLINE bool claim(int me, message& m);
  MESHAX_INLINE void deliver(message& m);
  MESHAX_INLINE void withdraw(int me, message& m);

  device_threads& threads_;
  std::vector<port> ports_;
  note_board notes_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/in_process/impl/switchboard.ipp>
#endif
