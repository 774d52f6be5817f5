#pragma once

#include <algorithm>

#include <meshax/backend/nccl/post_log.hpp>

namespace meshax::detail {

void post_log::note(ticket posted, const operation& op, const device_group& group,
                    std::span<const transfer> transfers) {
  entry made{op.name};
  for (const transfer& t : transfers) {
    if (t.bytes != 0) made.add(t.peer);
  }
  for (int i = 0; transfers.empty() && i < group.size() && !made.more; ++i) {
    if (i != group.me) made.add(group.members[i]);
  }
  const std::lock_guard lock(mutex_);
  entries_[posted % kept] = made;
  latest_ = posted;
}

void post_log::refresh() {
  std::unique_lock lock(mutex_);
  const ticket latest = latest_;
  ticket next = std::max(finished_ + 1, oldest_kept());
  lock.unlock();
  for (; next <= latest && streams_.has_finished(next); ++next) {
    const std::lock_guard again(mutex_);
    finished_ = std::max(finished_, next);
  }
}

std::string post_log::awaited() {
  const std::lock_guard lock(mutex_);
  if (finished_ >= latest_) return {};
  const entry& stuck = entries_[std::max(finished_ + 1, oldest_kept()) % kept];
  std::string text = concat(", in ", stuck.name, stuck.count == 1 ? " with device " : " with devices ");
  for (int i = 0; i < stuck.count; ++i) text += concat(i == 0 ? "" : ", ", stuck.peers[i]);
  return concat(text, stuck.more ? " and others" : "",
                finished_ + 1 < oldest_kept() ? " or in an earlier transfer" : "");
}

void post_log::entry::add(int peer) {
  if (std::find(peers.begin(), peers.begin() + count, peer) != peers.begin() + count) return;
  more = count == std::ssize(peers);
  if (!more) peers[count++] = peer;
}

}  // namespace meshax::detail
