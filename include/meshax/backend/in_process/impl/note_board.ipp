#pragma once

#include <cstring>

#include <meshax/backend/in_process/note_board.hpp>

namespace meshax::detail {

note_board::note_board(device_threads& threads)
    : threads_(threads), size_(threads.size() <= most_devices ? threads.size() : 0), lanes_(size_ * size_) {
  threads.after_abort([this] {
    for (lane& each : lanes_) each.reset();
  });
}

std::uint64_t note_board::subject_of(const operation& op, std::size_t bytes) {
  std::uint64_t hash = op.arguments;
  const auto add = [&hash](std::uint64_t value) { hash = mix(hash + value); };
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the text is not read
  for (const std::string_view text : {op.name, op.type}) add(address_of(text.data()) ^ text.size() << 48);
  add(bytes << 8 | (op.shape ? op.shape->rank + 1 : 0));
  for (int d = 0; op.shape && d < op.shape->rank; ++d) add((*op.shape)[d]);
  return hash;
}

void note_board::count_message(int me, int peer) {
  if (size_ == 0) return;
  lane& out = between(me, peer);
  const std::uint64_t place = out.place++;
  out.posted_until.store(out.place);
  if (between(peer, me).notes[out.turn].place.load() >= place) threads_.nudge(peer);
}

void note_board::leave(int me, int peer, std::uint64_t subject, std::span<const std::byte> bytes) {
  lane& out = between(me, peer);
  note& mine = out.notes[out.turn];
  mine.subject = subject;
  if (!bytes.empty()) std::memcpy(mine.bytes, bytes.data(), bytes.size());
  mine.place.store(out.place);
  threads_.nudge(peer);
}

bool note_board::answered(int me, int peer) const {
  const lane& out = lanes_[me * size_ + peer];
  const lane& in = lanes_[peer * size_ + me];
  return in.notes[out.turn].place.load() == out.place || in.posted_until.load() > out.place;
}

bool note_board::take(int me, int peer, std::uint64_t subject, std::span<std::byte> bytes) {
  lane& out = between(me, peer);
  const note& theirs = between(peer, me).notes[out.turn];
  if (theirs.place.load() != out.place || theirs.subject != subject) return false;
  if (!bytes.empty()) std::memcpy(bytes.data(), theirs.bytes, bytes.size());
  out.place += 2;
  out.turn ^= 1;
  return true;
}

void note_board::lane::reset() {
  notes[0].place = notes[1].place = posted_until = 0;
  place = 1;
  turn = 0;
}

}  // namespace meshax::detail
