#pragma once

#include <memory>
#include <utility>

#include <meshax/collective/rounds.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

void add_record_rounds(collective_call& call, std::span<const std::byte> mine, std::span<std::byte> all,
                       std::vector<index_t> starts) {
  struct progress {
    std::vector<index_t> starts;
    std::optional<record_rounds> rounds;
  };
  const int n = call.group.size();
  const auto state = std::make_shared<progress>(progress{std::move(starts), {}});
  state->rounds.emplace(call.group, mine, all,
                        call.scratch_bytes(record_rounds::scratch_bytes(n, mine.size(), all.size())), state->starts);
  const auto step = [&call, state] {
    const auto round = state->rounds->next([&](const strided_copy& plan) { call.device.backend()->copy(plan); });
    if (!round) return;
    for (const transfer& t : *round) call.add(t);
    call.post();
  };
  for (int reach = 1; reach < n; reach *= 2) call.then_post(step);
  call.then(step);
}

void add_broadcast_rounds(collective_call& call, int source) {
  const int n = call.group.size();
  const int place = (call.group.me + n - source) % n;
  for (int reach = 1; reach < n; reach *= 2) {
    call.then_post([&call, n, place, reach] {
      const int me = call.group.me;
      if (place < reach && place + reach < n) call.send((me + reach) % n, place == 0 ? call.input : call.output);
      if (place >= reach && place < 2 * reach) call.receive((me + n - reach) % n, call.output);
      call.post();
    });
  }
}

}  // namespace meshax::detail
