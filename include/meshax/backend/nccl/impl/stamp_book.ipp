#pragma once

#include <algorithm>
#include <new>
#include <tuple>
#include <utility>

#include <meshax/backend/gpu/graph/graph_memory.hpp>
#include <meshax/backend/nccl/stamp_book.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

inline std::string departure_of(int device) {
  return concat("device ", device, " has left: it has destroyed its devices");
}

stamp_book::stamp_book(int self) : self_(self) { reserve(1024); }

stamp_book::~stamp_book() {
  const auto is_gone = [](const entry& each) { return each.graph.expired(); };
  if (!wait_for_graphs([&] { return std::ranges::all_of(captured_, is_gone); })) {
    for (pinned_memory& each : memory_) std::ignore = each.release();
  }
  const beside_captures scope;
  memory_.clear();
}

stamping stamp_book::open(const operation& op, const contacts& peers, const graph_life* graph) {
  entry made{concat(op, graph == nullptr ? "" : " in a graph"), op.advice};
  // NCCL needs both ends captured, or neither.
  const std::uint64_t call = fingerprint(op.fingerprint(), graph != nullptr);
  std::unique_lock lock(mutex_);
  std::erase_if(captured_, [&](const entry& each) {
    const bool gone = each.graph.expired();
    if (gone) give_back(each);
    return gone;
  });
  // A farewell may come when the stream is stuck, so its stamps are kept ready.
  const std::size_t needed = 4 * peers.size() + 2 * known_.size();
  if (free_.size() < needed) {
    lock.unlock();
    reserve(std::max(needed, capacity_));
    lock.lock();
  }
  stamping result;
  for (const auto& [peer, with] : peers)
    add(made, peer, with, stamp::of(with.digest(call, self_, peer), made.call, with), result.transfers);
  for (const expected& each : made.incoming)
    result.values.push_back({&each.place->digest, static_cast<std::uint32_t>(each.digest)});
  if (graph == nullptr) {
    posted_.emplace_back(std::move(made)).connecting = true;
  } else {
    captured_.emplace_back(std::move(made)).graph = *graph;
  }
  return result;
}

void stamp_book::note_launch(const contacts& peers) {
  const std::lock_guard lock(mutex_);
  if (!posted_.empty()) posted_.back().connecting = false;
  for (const auto& [peer, with] : peers) {
    known_[peer].tells |= with.tells;
    known_[peer].hears |= with.hears;
  }
}

void stamp_book::share_board(const node_board::address& other) {
  const std::lock_guard lock(mutex_);
  board_.share(other, self_);
}

std::vector<transfer> stamp_book::open_farewell() {
  const std::lock_guard lock(mutex_);
  leaving_ = true;
  if (!withdrawn_ && notice_.empty()) notice_ = departure_of(self_);
  const stamp last = withdrawn_ ? stamp::of(stamp::stopped, notice_) : stamp::of(stamp::left, {});
  std::vector<transfer> transfers;
  for (const auto& [peer, with] : known_) add(farewell_, peer, with, last, transfers);
  return transfers;
}

bool stamp_book::farewell_is_answered() {
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(farewell_.incoming, [](const expected& each) { return each.place->load_digest() != 0; });
}

void stamp_book::sign_off() {
  const std::lock_guard lock(mutex_);
  if (!withdrawn_) board_.sign_off(self_, departure_of(self_));
}

void stamp_book::check() {
  const std::lock_guard lock(mutex_);
  if (withdrawn_) return;
  for (const entry& each : captured_) compare(each);
  // A stamp's arrival shows that the stream has passed all earlier posts. So whatever they got is there to be compared.
  std::size_t passed = 0;
  for (std::size_t i = 0; i < posted_.size(); ++i) {
    if (posted_[i].incoming.empty()) continue;
    if (!compare(posted_[i])) break;
    passed = i;
  }
  for (; passed > 0; --passed) {
    compare(posted_.front());
    give_back(posted_.front());
    posted_.pop_front();
  }
  compare(farewell_);
}

void stamp_book::check_stalled() {
  check();
  const std::lock_guard lock(mutex_);
  if (withdrawn_) return;
  const auto is_due = [](const expected& each) { return each.place->load_digest() == 0; };
  const auto stuck =
      std::ranges::find_if(posted_, [&](const entry& e) { return std::ranges::any_of(e.incoming, is_due); });
  const entry& oldest = stuck == posted_.end() ? farewell_ : *stuck;
  const auto check_board = [&](int device, const auto&... waiting) {
    const std::optional<stamp> word = board_.read(device);
    // One that has signed off has sent a stamp to every peer that was connected, and that will tell.
    if (!word || (word->digest == stamp::left && !oldest.connecting)) return;
    const std::string text = static_cast<const char*>(word->text);
    if (notice_.empty()) notice_ = text;
    fail("waiting ", waiting..., ", but ", text);
  };
  for (const expected& each : oldest.incoming) {
    if (is_due(each)) check_board(each.peer, "in ", oldest.call, " for device ", each.peer);
  }
  check_board(node_board::anyone, "for a transfer");
}

void stamp_book::tell_node(std::string_view reason) {
  const std::lock_guard lock(mutex_);
  if (!leaving_) board_.write(node_board::anyone, notice_of(reason));
}

void stamp_book::withdraw(std::string_view reason) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(withdrawn_, true)) return;
  board_.write(self_, notice_of(reason));
  const stamp notice = stamp::of(stamp::stopped, notice_);
  const auto overwrite = [&](const entry& each) {
    for (stamp* place : each.outgoing) place->store(notice);
  };
  std::ranges::for_each(posted_, overwrite);
  std::ranges::for_each(captured_, overwrite);
}

bool stamp_book::release_stream() {
  const std::lock_guard lock(mutex_);
  bool any = false;
  const auto release = [&](const entry& each) {
    for (const expected& wanted : each.incoming) {
      if (wanted.place->load_digest() == wanted.digest) continue;
      wanted.place->store_digest(wanted.digest);
      any = true;
    }
  };
  std::ranges::for_each(posted_, release);
  std::ranges::for_each(captured_, release);
  return any;
}

void stamp_book::reserve(std::size_t count) {
  const beside_captures scope;
  std::byte* data = memory_.emplace_back(allocate_pinned(count * sizeof(stamp))).get();
  capacity_ += count;
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < count; ++i) free_.push_back(new (data + i * sizeof(stamp)) stamp);
}

stamp* stamp_book::take(const stamp& value) {
  stamp* place = free_.back();
  free_.pop_back();
  place->store(value);
  return place;
}

void stamp_book::give_back(const entry& done) {
  free_.insert(free_.end(), done.outgoing.begin(), done.outgoing.end());
  for (const expected& each : done.incoming) free_.push_back(each.place);
}

void stamp_book::add(entry& to, int peer, const contact& with, const stamp& mine, std::vector<transfer>& transfers) {
  if (with.tells) {
    const stamp* place = to.outgoing.emplace_back(take(mine));
    transfers.push_back(send_to(peer, reinterpret_cast<const std::byte*>(place), sizeof(stamp)));
  }
  if (with.hears) {
    stamp* place = take({});
    to.incoming.push_back({place, peer, mine.digest, with});
    transfers.push_back(receive_from(peer, reinterpret_cast<std::byte*>(place), sizeof(stamp)));
  }
}

const std::string& stamp_book::notice_of(std::string_view reason) {
  if (notice_.empty()) notice_ = concat("device ", self_, " has stopped after this: ", reason);
  return notice_;
}

bool stamp_book::compare(const entry& posted) {
  bool any = false;
  for (const expected& wanted : posted.incoming) {
    const std::uint64_t found = wanted.place->load_digest();
    any = any || found != 0;
    if (found == 0 || found == wanted.digest) continue;
    if (const std::optional<stamp> theirs = wanted.place->load()) complain(posted, wanted, *theirs);
  }
  return any;
}

void stamp_book::complain(const entry& posted, const expected& wanted, const stamp& theirs) {
  const std::string text = static_cast<const char*>(theirs.text);
  std::string message;
  if (theirs.digest == stamp::stopped || theirs.digest == stamp::left) {
    const std::string word = theirs.digest == stamp::stopped ? text : departure_of(wanted.peer);
    if (notice_.empty()) notice_ = word;
    known_.erase(wanted.peer);  // It needs no farewell.
    message = concat("waiting in ", posted.call, " for device ", wanted.peer, ", but ", word);
  } else {
    const bool outgoing = wanted.with.sent != theirs.received;
    message = disagreement_text({self_, posted.call, outgoing ? wanted.with.sent : wanted.with.received, posted.advice},
                                {wanted.peer, text, outgoing ? theirs.received : theirs.sent});
  }
  if (!leaving_) board_.write(node_board::anyone, notice_of(message));
  fail(message);
}

}  // namespace meshax::detail
