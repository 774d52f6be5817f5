#pragma once

#include <chrono>
#include <mutex>
#include <set>

#include <meshax/backend/mpi/notices.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

void mpi_notice::set_text(const std::string& words) { text[words.copy(text, sizeof(text) - 1)] = '\0'; }

void notice_channel::attach(MPI_Comm comm, int rank, int size) {
  comm_ = comm;
  rank_ = rank;
  size_ = size;
}

void notice_channel::open(std::uint64_t set, eviction evict) {
  const std::lock_guard lock(mpi_process::self().mutex);
  latest_set_ = set;
  open_.emplace(set, std::move(evict));
}

void notice_channel::close(std::uint64_t set, const std::string& origin, std::map<int, message_counts> completed,
                           bool failed) noexcept {
  if (mpi_has_ended()) return;
  const std::lock_guard lock(mpi_process::self().mutex);
  if (open_.erase(set) == 0) return;
  std::set<int> audience;
  for (const mpi_notice& unread : take(set)) {
    if (!unread.has_stopped) audience.insert(unread.sender);
  }
  for (const auto& known : completed) audience.insert(known.first);
  for (int reach = 1; reach < size_; reach += failed ? 1 : reach)
    audience.insert({(rank_ + reach) % size_, (rank_ + size_ - reach) % size_});
  if (endings_.size() == most_endings) endings_.erase(endings_.begin());
  endings_[set] = {origin, std::move(completed)};
  // Not every thread may call MPI, but any may destroy devices. The peers will ask.
  if (!thread_may_call_mpi(mpi_thread_level())) return;
  for (const int peer : audience) tell_of_ending(peer, set);
  if (failed) flush();
}

void notice_channel::evict_all(const std::string& reason) {
  const std::lock_guard lock(mpi_process::self().mutex);
  const std::map<std::uint64_t, eviction> sets = open_;  // each closes itself
  for (const auto& set : sets) set.second(reason);
}

void notice_channel::send(int peer, const mpi_notice& notice) noexcept {
  const std::lock_guard lock(mpi_process::self().mutex);
  if (silent_) return;
  outgoing& out = outbox_.emplace_back(outgoing{notice});
  out.notice.sender = rank_;
  if (MPI_Isend(&out.notice, sizeof(mpi_notice), MPI_BYTE, peer, tag, comm_, &out.request) == MPI_SUCCESS) {
    ++balance_;
  } else {
    outbox_.pop_back();
  }
}

void notice_channel::serve() noexcept {
  const std::lock_guard lock(mpi_process::self().mutex);
  for (;;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    if (MPI_Improbe(MPI_ANY_SOURCE, tag, comm_, &found, &message, MPI_STATUS_IGNORE) != MPI_SUCCESS || found == 0)
      break;
    mpi_notice notice;
    --balance_;
    // A notice is one packet, so this cannot wait for a peer.
    if (MPI_Mrecv(&notice, sizeof(notice), MPI_BYTE, &message, MPI_STATUS_IGNORE) == MPI_SUCCESS) file(notice);
  }
  const auto is_over = [](MPI_Request& request) {
    int over = 0;
    return MPI_Test(&request, &over, MPI_STATUS_IGNORE) != MPI_SUCCESS || over != 0;
  };
  outbox_.remove_if([&](outgoing& out) { return is_over(out.request); });
  std::erase_if(arriving_, [&](MPI_Request request) {
    if (!is_over(request)) return false;
    free_request(request);
    return true;
  });
}

std::vector<mpi_notice> notice_channel::take(std::uint64_t set) {
  const std::lock_guard lock(mpi_process::self().mutex);
  auto found = filed_.extract(set);
  return found ? std::move(found.mapped()) : std::vector<mpi_notice>();
}

void notice_channel::flush() noexcept {
  const std::lock_guard lock(mpi_process::self().mutex);
  poll_for(std::chrono::milliseconds(250), [&] {
    serve();
    return outbox_.empty();
  });
}

void notice_channel::adopt(MPI_Request receive) {
  const std::lock_guard lock(mpi_process::self().mutex);
  arriving_.push_back(receive);
}

bool notice_channel::any_arriving() const {
  const std::lock_guard lock(mpi_process::self().mutex);
  return !arriving_.empty();
}

void notice_channel::tell_of_ending(int peer, std::uint64_t set) {
  mpi_notice notice{.set = set, .has_stopped = true};
  const auto ended = endings_.find(set);
  if (ended == endings_.end()) {
    notice.set_text(concat("device ", rank_, ": its devices are long gone"));
    return send(peer, notice);
  }
  notice.set_text(ended->second.origin);
  if (const auto with = ended->second.completed.find(peer); with != ended->second.completed.end())
    notice.completed = {.sends = with->second.receives, .receives = with->second.sends};
  send(peer, notice);
}

void notice_channel::file(const mpi_notice& notice) {
  // A peer may be done with a set before this process has come out of the meeting that makes it.
  if (notice.set <= latest_set_ && !open_.contains(notice.set)) {
    if (!notice.has_stopped) tell_of_ending(notice.sender, notice.set);
    return;
  }
  std::vector<mpi_notice>& filed = filed_[notice.set];
  // Those who still wait will ask again.
  if (filed.size() >= most_filed) std::erase_if(filed, [](const mpi_notice& old) { return !old.has_stopped; });
  filed.push_back(notice);
}

}  // namespace meshax::detail
