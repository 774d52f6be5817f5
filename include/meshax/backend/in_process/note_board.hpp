#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <meshax/core/word.hpp>
#include <meshax/runtime/device_threads.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// A short cut for two devices that swap a few bytes and block: each leaves a note for the other, so the swap costs one
/// cache line each way.
///
/// It never judges a program. The two count what passes between them, and a note stands for a send and a receive at
/// that place in the count. If the peer puts anything else there, the note is declined, and its writer posts those two
/// messages after all. The switchboard then delivers them, or reports the disagreement.
class note_board {
 public:
  /// Every pair has its own notes, and a word has a bit for each peer.
  static constexpr int most_devices = most_near_peers;
  static_assert(most_devices <= 64);
  static constexpr std::size_t most_bytes = 240;

  explicit MESHAX_INLINE note_board(device_threads& threads);
  note_board(const note_board&) = delete;
  note_board& operator=(const note_board&) = delete;

  bool takes(std::size_t bytes) const { return size_ != 0 && bytes <= most_bytes; }

  /// Hashes where the texts lie. If equal texts lie apart, that only declines a note.
  static MESHAX_INLINE std::uint64_t subject_of(const operation& op, std::size_t bytes);

  /// Call it for every message that is posted.
  MESHAX_INLINE void count_message(int me, int peer);

  MESHAX_INLINE void leave(int me, int peer, std::uint64_t subject, std::span<const std::byte> bytes);

  /// Whether the peer has come to the place of the note that was left for it.
  MESHAX_INLINE bool answered(int me, int peer) const;

  /// Once answered: copies the peer's note, or says that the two messages must be posted.
  MESHAX_INLINE bool take(int me, int peer, std::uint64_t subject, std::span<std::byte> bytes);

 private:
  struct alignas(128) note {
    std::atomic<std::uint64_t> place = 0;
    std::uint64_t subject = 0;
    std::byte bytes[most_bytes] = {};
  };

  /// From one device to another. Only the first writes it.
  struct lane {
    // A device can be one swap ahead of its peer, but not two.
    note notes[2];
    alignas(128) std::atomic<std::uint64_t> posted_until = 0;

    // The peer does not read these.
    alignas(128) std::uint64_t place = 1;
    int turn = 0;

    MESHAX_INLINE void reset();
  };

  lane& between(int from, int to) { return lanes_[from * size_ + to]; }

  device_threads& threads_;
  std::size_t size_;
  std::vector<lane> lanes_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/in_process/impl/note_board.ipp>
#endif
