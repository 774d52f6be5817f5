#pragma once

#include <chrono>
#include <mutex>
#include <utility>

#include <meshax/backend/mpi/lookout.hpp>
#include <meshax/backend/mpi/roster.hpp>

namespace meshax::detail {

mpi_lookout::mpi_lookout(std::shared_ptr<private_comm> comm, std::uint64_t set) : comm_(std::move(comm)), set_(set) {
  comm_->notices().open(set_, [this](const std::string& reason) { leave(reason); });
}

mpi_lookout::~mpi_lookout() { leave("its devices were destroyed"); }

void mpi_lookout::note_call(const device_group& group) {
  const int n = group.size();
  if (n == 1) return;
  const std::lock_guard lock(mpi_process::self().mutex);
  ++calls_with(group.members[(group.me + 1) % n]).sends;
  ++calls_with(group.members[(group.me + n - 1) % n]).receives;
}

void mpi_lookout::check(function_ref<std::optional<standing>()> where) {
  const std::unique_lock lock(mpi_process::self().mutex, std::try_to_lock);
  if (!lock || has_left_) return;
  if (const auto now = deadline::clock::now(); now >= next_look_) {
    if (!thread_may_call_mpi(mpi_thread_level())) return;
    next_look_ = now + std::chrono::milliseconds(50);
    read_notices(where());
  }
  for (const auto& [peer, notice] : stopped_) {
    const auto mine = calls_.find(peer);
    if (mine == calls_.end()) continue;
    if (mine->second.sends <= notice.completed.sends && mine->second.receives <= notice.completed.receives) continue;
    fail("a call needs device ", peer, ", which has stopped after this: ", static_cast<const char*>(notice.text));
  }
}

message_counts& mpi_lookout::calls_with(int peer) {
  const auto [place, is_new] = calls_.try_emplace(peer);
  if (is_new) strangers_.push_back(peer);
  return place->second;
}

void mpi_lookout::read_notices(std::optional<standing> stuck) {
  for (const int peer : std::exchange(strangers_, {})) comm_->notices().send(peer, {.set = set_, .asked{.origin = -1}});
  mpi_roster::of_process().serve();
  if (stuck && (!asking_ || asking_->awaited() != stuck->awaited)) {
    asking_.emplace(*comm_, set_, ++waits_, stuck->awaited);
    asking_since_ = deadline::clock::now();
  }
  std::optional<std::string> circle;
  for (const mpi_notice& notice : comm_->notices().take(set_)) {
    if (notice.has_stopped) {
      stopped_.emplace(notice.sender, notice);
    } else {
      calls_with(notice.sender);  // It will be told.
      if (stuck && !circle && notice.asked.origin >= 0)
        circle = asking_->consider(notice, stuck->started[notice.sender]);
    }
  }
  if (circle) fail(*circle);
  if (stuck) asking_->ask_if_due(deadline::clock::now() - asking_since_);
}

void mpi_lookout::leave(const std::string& reason) noexcept {
  if (mpi_has_ended()) return;
  const std::lock_guard lock(mpi_process::self().mutex);
  if (!std::exchange(has_left_, true))
    comm_->notices().close(set_, concat("device ", comm_->rank(), ": ", reason), calls_, false);
}

}  // namespace meshax::detail
