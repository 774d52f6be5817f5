#pragma once

#include <utility>

#include <meshax/lookup/push_pipeline.hpp>

namespace meshax::detail {

void push_pipeline::run_together(std::span<push_pipeline* const> all, running_push& push) {
  ring_state& first = all[0]->ring_;
  operation op{.name = "ring_push", .type = first.op.type, .advice = ring_advice};
  index_t ticks = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    push_pipeline& each = *all[i];
    each.leg_ = &push.legs[i];
    each.leg_->arrived = each.plan_.keys();
    op.arguments = fingerprint(op.arguments, each.ring_.arguments, each.sum_bytes_);
    ticks = greater(ticks, each.plan_.ticks());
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
    return post([&](push_pipeline& each, std::vector<transfer>& to) {
      if (tick < each.plan_.ticks()) each.add_sums(tick, to);
    });
  };

  const ticket keys = post([](push_pipeline& each, std::vector<transfer>& to) {
    each.plan_.add_keys(0, each.plan_.schedule().steps(), to);
  });
  const auto await_keys = [&] {
    link.join(keys);
    for (push_pipeline* each : all) each->plan_.join_keys();
  };
  const auto number_arrivals = [&] {
    for (push_pipeline* each : all) each->number_arrivals();
  };
  const auto finish = [&] {
    for (push_pipeline* each : all) each->sum_own(1, 1);
    link.finish();
    for (push_pipeline* each : all) each->finish_totals();
  };
  for (push_pipeline* each : all) each->start();
  push.agree_on_room(await_keys, [&] { link.finish(); });

  if (!first.device->backend()->on_host()) {
    for (index_t tick = 0; tick < ticks; ++tick) post_tick(tick);
    await_keys();
    number_arrivals();
    return finish();
  }
  ticket in_flight = post_tick(0);
  await_keys();
  // A CPU steps rows as their sums arrive, and a peer may get all of its own before this device fails.
  try {
    number_arrivals();
    for (index_t tick = 0; tick < ticks; ++tick) {
      const ticket next = post_tick(tick + 1);
      for (push_pipeline* each : all) each->sum_own(tick + 1, ticks);
      link.join(std::exchange(in_flight, next));
      for (push_pipeline* each : all) each->land(tick);
    }
    finish();
  } catch (const table_full&) {
    throw;  // before any step
  } catch (...) {
    for (const pushed_sums& leg : push.legs) {
      if (leg.step != nullptr) leg.step->break_off();
    }
    throw;
  }
}

}  // namespace meshax::detail
