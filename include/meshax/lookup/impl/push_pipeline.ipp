#pragma once

#include <meshax/lookup/push_pipeline.hpp>

namespace meshax::detail {

void push_pipeline::run_together(std::span<push_pipeline* const> all) {
  ring_state& first = all[0]->ring_;
  operation op{.name = "ring_push", .type = first.op.type, .advice = ring_advice};
  index_t ticks = 0;
  for (const push_pipeline* each : all) {
    op.arguments = fingerprint(op.arguments, each->ring_.arguments, each->sum_bytes_);
    ticks = greater(ticks, each->schedule_.ticks());
  }
  exchange link(*first.device, op);
  const auto post = [&](const auto& add) {
    first.transfers.clear();
    for (push_pipeline* each : all) add(*each, first.transfers);
    std::erase_if(first.transfers, [](const transfer& t) { return t.bytes == 0; });
    return link.post(first.group, first.transfers);
  };
  const auto post_tick = [&](index_t tick) -> ticket {
    if (tick >= ticks) return 0;
    return post([&](push_pipeline& each, std::vector<transfer>& to) { each.add_sums(tick, to); });
  };

  const ticket keys = post([](push_pipeline& each, std::vector<transfer>& to) { each.add_keys(to); });
  ticket in_flight = post_tick(0);
  link.join(keys);
  for (push_pipeline* each : all) each->start_totals();
  for (index_t tick = 0; tick < ticks; ++tick) {
    const ticket next = post_tick(tick + 1);
    for (push_pipeline* each : all) each->add_own_until(each->own_chunks() * (tick + 1) / ticks);
    link.join(std::exchange(in_flight, next));
    for (push_pipeline* each : all) each->land(tick);
  }
  for (push_pipeline* each : all) {
    each->add_own_until(each->own_chunks());
    each->finish_totals(each->ring_.fetched.data());
  }
  link.finish();
}

push_pipeline::push_pipeline(ring_state& ring, const routing_state& routing, index_t sum_bytes)
    : ring_(ring),
      routing_(routing),
      sum_bytes_(sum_bytes),
      schedule_(ring.group, ring.options, routing.largest),
      own_(routing.wanted[ring.group.me]),
      piece_bytes_(round_up(
          lesser(ring.options.chunk_rows, greater(routing.largest, routing.distinct ? 0 : own_.size())) * sum_bytes,
          allocation_alignment)) {
  require(arrivals() <= most_ids, "ring_push: ", arrivals(), " keys come to one device, over the limit of ", most_ids);
  if (!alone()) ring.asked_keys.reserve<std::byte>(2 * arrivals() * ring.key_bytes);
  ring.staging.reserve<std::byte>((2 * slots * ring.options.peers_per_step + 1) * piece_bytes_);
  ring.fetched.reserve<std::byte>(arrivals() * sum_bytes);
}

void push_pipeline::stage(interval keys, std::byte* piece) {
  if (keys.size() == 0) return;
  backend().fill(piece, 0, keys.size() * sum_bytes_);
  sum(keys, piece);
}

void push_pipeline::add_keys(std::vector<transfer>& to) const {
  for (int step = 0; step < schedule_.steps(); ++step) {
    schedule_.for_each_peer(step, [&](int ahead, int behind) {
      const interval out = routing_.wanted[ahead];
      const interval in = arrivals_from(behind);
      to.push_back(send_to(ring_.group.members[ahead], wanted_key(out.start), out.size() * ring_.key_bytes));
      if (in.size() > 0)
        to.push_back(receive_from(ring_.group.members[behind], arrived_key(in.start), in.size() * ring_.key_bytes));
    });
  }
}

void push_pipeline::add_sums(index_t tick, std::vector<transfer>& to) {
  for_each_piece(tick, [&](int ahead, int behind, index_t chunk, std::byte* outgoing, std::byte* incoming) {
    const interval out = schedule_.chunk_of(routing_.wanted[ahead], chunk);
    const interval in = schedule_.chunk_of(arrivals_from(behind), chunk);
    stage(out, outgoing);
    to.push_back(send_to(ring_.group.members[ahead], outgoing, out.size() * sum_bytes_));
    to.push_back(receive_from(ring_.group.members[behind], incoming, in.size() * sum_bytes_));
  });
}

void push_pipeline::start_totals() {
  key_count_ = own_.size();
  if (!alone()) {
    backend().copy_bytes(arrived_key(0), wanted_key(own_.start), own_.size() * ring_.key_bytes);
    key_count_ = number(arrived_key(0), arrivals(), routing_.distinct ? own_.size() : 0, arrived_key(arrivals()));
  }
  backend().fill(ring_.fetched.data(), 0, key_count_ * sum_bytes_);
}

void push_pipeline::land(index_t tick) {
  for_each_piece(tick, [&](int /*ahead*/, int behind, index_t chunk, std::byte* /*outgoing*/, std::byte* incoming) {
    merge(schedule_.chunk_of(arrivals_from(behind), chunk), incoming, ring_.fetched.data());
  });
}

void push_pipeline::add_own_until(index_t chunks) {
  for (; own_added_ < chunks; ++own_added_) {
    const interval keys = schedule_.chunk_of(own_, own_added_);
    const index_t first = keys.start - own_.start;
    if (routing_.distinct) {
      sum(keys, ring_.fetched.data() + first * sum_bytes_);
    } else {
      stage(keys, staging(2 * slots));
      merge({first, first + keys.size()}, staging(2 * slots), ring_.fetched.data());
    }
  }
}

}  // namespace meshax::detail
