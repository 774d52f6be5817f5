#pragma once

#include <algorithm>
#include <new>
#include <tuple>
#include <utility>

#include <meshax/backend/gpu/graph/graph_memory.hpp>
#include <meshax/backend/nccl/stamp_book.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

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
  entry made{concat(op, graph == nullptr ? "" : " in a graph"), op};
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
    for (const told& each : made.outgoing) ++counts_[each.peer].sends;
    for (expected& each : made.incoming) each.sequence = counts_[each.peer].receives++;
    posted_.push_back(std::move(made));
  } else {
    captured_.emplace_back(std::move(made)).graph = *graph;
  }
  return result;
}

void stamp_book::note_launch(const contacts& peers) {
  const std::lock_guard lock(mutex_);
  for (const auto& [peer, with] : peers) {
    known_[peer].tells |= with.tells;
    known_[peer].hears |= with.hears;
  }
}

void stamp_book::note_graph_launch() {
  const std::lock_guard lock(mutex_);
  ++graph_launches_;
}

void stamp_book::share_board(const node_board::address& other, const std::vector<int>& mates) {
  const std::lock_guard lock(mutex_);
  mates_ = mates;
  board_.share(other, self_);
}

std::vector<transfer> stamp_book::open_farewell() {
  const std::lock_guard lock(mutex_);
  const stamp last = stamp::of(stamp::stopped, notice_);
  std::vector<transfer> transfers;
  for (const auto& [peer, with] : known_) add(farewell_, peer, with, last, transfers);
  return transfers;
}

bool stamp_book::farewell_is_answered() {
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(farewell_.incoming, [](const expected& each) { return !each.is_due(); });
}

void stamp_book::sign_off() {
  const std::lock_guard lock(mutex_);
  tally last(mates_, counts_);
  last.has_left = 1;
  last.graph_launches = graph_launches_;
  if (!withdrawn_) board_.put_tally(self_, last);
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
}

void stamp_book::check_stalled() {
  check();
  const std::lock_guard lock(mutex_);
  if (withdrawn_) return;
  const auto check_board = [&](int device, const auto&... waiting) {
    const std::optional<stamp> word = board_.read(device);
    if (!word) return;
    const std::string text = static_cast<const char*>(word->text);
    if (notice_.empty()) notice_ = text;
    fail("waiting ", waiting..., ", but ", text);
  };
  const auto stuck = first_stuck();
  if (stuck != posted_.end()) {
    for (const expected& each : stuck->incoming) {
      if (each.is_due()) check_board(each.peer, "in ", stuck->call, " for device ", each.peer);
    }
  }
  check_mates_stay(stuck == posted_.end() ? "for a transfer" : concat("in ", stuck->call));
  check_board(node_board::anyone, "for a transfer");
  if (stuck == posted_.end()) return;
  const standing mine = standing_in(stuck);
  board_.put_tally(self_, {mates_, mine});
  const auto circle = find_circle(self_, mine, mates_, [this](int device) { return board_.tally_of(device); });
  if (!circle) return;
  board_.write(node_board::anyone, notice_of(*circle));
  fail(*circle);
}

std::optional<standing> stamp_book::where() {
  const std::lock_guard lock(mutex_);
  const auto stuck = first_stuck();
  return withdrawn_ || stuck == posted_.end() ? std::nullopt : std::optional(standing_in(stuck));
}

std::deque<stamp_book::entry>::const_iterator stamp_book::first_stuck() const {
  return std::ranges::find_if(posted_, [](const entry& each) {
    return std::ranges::any_of(each.incoming, [](const expected& wanted) { return wanted.is_due(); });
  });
}

standing stamp_book::standing_in(const std::deque<entry>::const_iterator& stuck) const {
  // If the last has only just come, the post has waited for that one too.
  const expected& wanted = *std::find_if(stuck->incoming.begin(), stuck->incoming.end() - 1,
                                         [](const expected& each) { return each.is_due(); });
  standing mine{{stuck->op, wanted.peer, false, wanted.sequence}, counts_};
  for (auto later = stuck + 1; later != posted_.end(); ++later) {
    for (const told& each : later->outgoing) --mine.started[each.peer].sends;
    for (const expected& each : later->incoming) --mine.started[each.peer].receives;
  }
  return mine;
}

void stamp_book::check_mates_stay(std::string_view waiting) {
  for (const int mate : mates_) {
    const std::optional<tally> last = board_.tally_of(mate);
    const std::optional<message_counts> theirs = last && last->has_left != 0 ? last->with(self_, mates_) : std::nullopt;
    if (!theirs) continue;
    const message_counts mine = counts_[mate];
    if (mine.sends <= theirs->receives && mine.receives <= theirs->sends && graph_launches_ <= last->graph_launches)
      continue;
    const std::string word = concat("device ", mate, " has left: it has destroyed its devices");
    if (notice_.empty()) notice_ = word;
    known_.erase(mate);  // It needs no farewell.
    fail("waiting ", waiting, ", but ", word);
  }
}

void stamp_book::tell_node(std::string_view reason) {
  const std::lock_guard lock(mutex_);
  board_.write(node_board::anyone, notice_of(reason));
}

void stamp_book::withdraw(std::string_view reason) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(withdrawn_, true)) return;
  board_.write(self_, notice_of(reason));
  const stamp notice = stamp::of(stamp::stopped, notice_);
  const auto overwrite = [&](const entry& each) {
    for (const told& out : each.outgoing) out.place->store(notice);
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
  for (const told& each : done.outgoing) free_.push_back(each.place);
  for (const expected& each : done.incoming) free_.push_back(each.place);
}

void stamp_book::add(entry& to, int peer, const contact& with, const stamp& mine, std::vector<transfer>& transfers) {
  if (with.tells) {
    const stamp* place = to.outgoing.emplace_back(told{take(mine), peer}).place;
    transfers.push_back(send_to(peer, reinterpret_cast<const std::byte*>(place), sizeof(stamp)));
  }
  if (with.hears) {
    stamp* place = take({});
    to.incoming.push_back({place, peer, mine.digest, with, 0});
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
  if (theirs.digest == stamp::stopped) {
    if (notice_.empty()) notice_ = text;
    known_.erase(wanted.peer);  // It needs no farewell.
    message = concat("waiting in ", posted.call, " for device ", wanted.peer, ", but ", text);
  } else {
    const bool outgoing = wanted.with.sent != theirs.received;
    message =
        disagreement_text({self_, posted.call, outgoing ? wanted.with.sent : wanted.with.received, posted.op.advice},
                          {wanted.peer, text, outgoing ? theirs.received : theirs.sent});
  }
  board_.write(node_board::anyone, notice_of(message));
  fail(message);
}

}  // namespace meshax::detail
