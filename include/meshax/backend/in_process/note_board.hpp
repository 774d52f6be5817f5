#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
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
  static constexpr int most_devices = 64;
  static constexpr std::size_t most_bytes = 240;

  explicit note_board(device_threads& threads)
      : threads_(threads), size_(threads.size() <= most_devices ? threads.size() : 0), lanes_(size_ * size_) {
    threads.after_abort([this] {
      for (lane& each : lanes_) each.reset();
    });
  }
  note_board(const note_board&) = delete;
  note_board& operator=(const note_board&) = delete;

  bool takes(std::size_t bytes) const { return size_ != 0 && bytes <= most_bytes; }

  /// Hashes where the texts lie. If equal texts lie apart, that only declines a note.
  static std::uint64_t subject_of(const operation& op, std::size_t bytes) {
    std::uint64_t hash = op.arguments;
    const auto add = [&hash](std::uint64_t value) { hash = mix(hash + value); };
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the text is not read
    for (const std::string_view text : {op.name, op.type}) add(address_of(text.data()) ^ text.size() << 48);
    add(bytes << 8 | (op.shape ? op.shape->rank + 1 : 0));
    for (int d = 0; op.shape && d < op.shape->rank; ++d) add((*op.shape)[d]);
    return hash;
  }

  /// Call it for every message that is posted.
  void count_message(int me, int peer) {
    if (size_ == 0) return;
    lane& out = between(me, peer);
    const std::uint64_t place = out.place++;
    out.posted_until.store(out.place);
    if (between(peer, me).notes[out.turn].place.load() >= place) threads_.nudge(peer);
  }

  void leave(int me, int peer, std::uint64_t subject, std::span<const std::byte> bytes) {
    lane& out = between(me, peer);
    note& mine = out.notes[out.turn];
    mine.subject = subject;
    if (!bytes.empty()) std::memcpy(mine.bytes, bytes.data(), bytes.size());
    mine.place.store(out.place);
    threads_.nudge(peer);
  }

  /// Whether the peer has come to the place of the note that was left for it.
  bool answered(int me, int peer) const {
    const lane& out = lanes_[me * size_ + peer];
    const lane& in = lanes_[peer * size_ + me];
    return in.notes[out.turn].place.load() == out.place || in.posted_until.load() > out.place;
  }

  /// Once answered: copies the peer's note, or says that the two messages must be posted.
  bool take(int me, int peer, std::uint64_t subject, std::span<std::byte> bytes) {
    lane& out = between(me, peer);
    const note& theirs = between(peer, me).notes[out.turn];
    if (theirs.place.load() != out.place || theirs.subject != subject) return false;
    if (!bytes.empty()) std::memcpy(bytes.data(), theirs.bytes, bytes.size());
    out.place += 2;
    out.turn ^= 1;
    return true;
  }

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

    void reset() {
      notes[0].place = notes[1].place = posted_until = 0;
      place = 1;
      turn = 0;
    }
  };

  lane& between(int from, int to) { return lanes_[from * size_ + to]; }

  device_threads& threads_;
  std::size_t size_;
  std::vector<lane> lanes_;
};

}  // namespace meshax::detail
