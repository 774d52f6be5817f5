#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <meshax/runtime/disagreement.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// What a device is about to do with one peer. Its size is fixed, so that exchanging it cannot itself mismatch.
struct intent {
  char text[104] = {};
  std::uint64_t arguments = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

/// Checked mode between processes: compares a post with the rest of its group before any of it is sent.
/// `exchange(mine, all)` swaps one record with each member.
template <class Exchange>
void check_agreement(const operation& op, const device_group& group, std::span<const transfer> transfers,
                     const Exchange& exchange) {
  intent common{.arguments = op.arguments};
  const std::string text = to_string(op);
  text.copy(common.text, sizeof(common.text) - 1);
  for (const char c : text) common.arguments = fingerprint(common.arguments, c);
  std::vector<intent> mine(group.members.size(), common);
  for (const transfer& t : transfers) {
    intent& with_peer = mine[std::ranges::find(group.members, t.peer) - group.members.begin()];
    (t.sends ? with_peer.sent : with_peer.received) += t.bytes;
  }
  std::vector<intent> theirs(mine.size());
  exchange(std::as_bytes(std::span(mine)), std::as_writable_bytes(std::span(theirs)));
  for (int i = 0; i < group.size(); ++i) {
    const intent& a = mine[i];
    const intent& b = theirs[i];
    if (i == group.me || (a.arguments == b.arguments && a.sent == b.received && a.received == b.sent)) continue;
    const bool outgoing = a.sent != b.received;
    fail_disagreement({group.members[group.me], a.text, outgoing ? a.sent : a.received, op.advice},
                      {group.members[i], b.text, outgoing ? b.received : b.sent});
  }
}

}  // namespace meshax::detail
