#pragma once

#include <algorithm>
#include <functional>
#include <string_view>
#include <type_traits>

#include <meshax/backend/nccl/tally.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

static_assert(std::has_unique_object_representations_v<tally>);

tally::tally(std::span<const int> mates, const std::map<int, message_counts>& started) {
  for (std::size_t i = 0; i < std::min(mates.size(), counts.size()); ++i) {
    if (const auto found = started.find(mates[i]); found != started.end()) counts[i] = found->second;
  }
}

tally::tally(std::span<const int> mates, const standing& stuck) : tally(mates, stuck.started) {
  awaited_peer = stuck.awaited.peer;
  awaited_sequence = stuck.awaited.sequence;
  call = stuck.awaited.op.fingerprint();
  to_string(stuck.awaited.op).copy(text, sizeof(text) - 1);
}

std::optional<message_counts> tally::with(int device, std::span<const int> mates) const {
  const auto place = static_cast<std::size_t>(std::ranges::find(mates, device) - mates.begin());
  return place < std::min(mates.size(), counts.size()) ? std::optional(counts[place]) : std::nullopt;
}

std::uint64_t tally::summed() const {
  const std::string_view bytes(reinterpret_cast<const char*>(this), sizeof(tally));
  return std::hash<std::string_view>{}(bytes.substr(sizeof(checksum)));
}

std::optional<std::string> find_circle(int self, const standing& mine, std::span<const int> mates,
                                       function_ref<std::optional<tally>(int)> tally_of) {
  const tally own(mates, mine);
  tally waiter = own;
  account other;
  bool differs = false;
  for (int device = self, length = 1; length <= std::ssize(mates); ++length) {
    const int peer = waiter.awaited_peer;
    const std::optional<tally> next = peer == self ? own : tally_of(peer);
    if (!next || next->has_left != 0) break;
    const std::optional<message_counts> started = next->with(device, mates);
    if (!started || waiter.awaited_sequence < started->sends) break;
    if (peer == self)
      return circle_text({self, to_string(mine.awaited.op), 0, mine.awaited.op.advice}, other, differs, length);
    if (length == 1 || (!differs && next->call != own.call)) {
      other = {peer, static_cast<const char*>(next->text)};
      differs = next->call != own.call;
    }
    device = peer;
    waiter = *next;
  }
  return std::nullopt;
}

}  // namespace meshax::detail
