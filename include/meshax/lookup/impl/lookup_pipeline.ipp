#pragma once

#include <utility>

#include <meshax/lookup/lookup_pipeline.hpp>

namespace meshax::detail {

lookup_pipeline::lookup_pipeline(ring_state& ring, const routing_state& routing, server serve, lander land,
                                 function_ref<void()> announce, bool hides_table)
    : ring_(ring),
      routing_(routing),
      serve_(serve),
      land_(land),
      announce_(announce),
      batch_{ring, routing, hides_table},
      schedule_(ring.group, ring.options, routing.largest),
      own_(routing.wanted[ring.group.me]),
      piece_bytes_(
          round_up(lesser(ring.options.chunk_rows, greater(routing.largest, land ? own_.size() : 0)) * ring.row_bytes,
                   allocation_alignment)) {
  ring.asked_keys.reserve<std::byte>(routing.asked.total() * ring.key_bytes);
  ring.staging.reserve<std::byte>((slots * ring.options.peers_per_step + (land ? 1 : 0)) * piece_bytes_);
  if (!land) ring.fetched.reserve<std::byte>(routing.wanted.total() * ring.row_bytes);
}

lookup_pipeline::~lookup_pipeline() {
  if (&routing_ == &ring_.latest) routing_.lease.reset();
}

void lookup_pipeline::run_together(std::span<lookup_pipeline* const> all) {
  ring_state& first = all[0]->ring_;
  operation op = first.op;
  index_t ticks = 0;
  int early_steps = 0;
  for (lookup_pipeline* each : all) {
    each->transfers_ = &first.transfers;
    op.arguments = fingerprint(op.arguments, each->ring_.arguments);
    ticks = greater(ticks, each->schedule_.ticks());
    if (each->schedule_.ticks() > 0) early_steps = std::max(early_steps, std::min(2, each->schedule_.steps()));
  }
  exchange link(*first.device, op);
  for (int step = 0; step < early_steps; ++step) {
    first.transfers.clear();
    for (lookup_pipeline* each : all) {
      for (int s = step; s < (step == 0 ? 1 : each->schedule_.steps()); ++s) each->add_keys(s);
    }
    const ticket posted = link.post(first.group, first.transfers);
    for (lookup_pipeline* each : all) each->keys_of_step_[step] = posted;
  }
  const std::uint64_t lookup = ++first.device->notes().lookups;
  const served_batch* before = &all.back()->batch_;
  for (lookup_pipeline* each : all) {
    each->batch_.next_leg = std::exchange(before, &each->batch_);
    each->batch_.link = &link;
    each->batch_.keys_posted = std::max(each->keys_of_step_[0], each->keys_of_step_[1]);
    each->batch_.lookup = lookup;
  }
  for (lookup_pipeline* each : all) each->as_server(each->announce_);
  for (lookup_pipeline* each : all) each->serve_own_until(1);
  for (index_t tick = 0; tick < ticks; ++tick) {
    first.transfers.clear();
    for (lookup_pipeline* each : all) each->add_tick(link, tick);
    const ticket posted = link.post(first.group, first.transfers);
    for (lookup_pipeline* each : all) {
      each->note_post(tick, posted);
      each->serve_own_until(each->schedule_.chunks_in(each->own_) * (tick + 1) / ticks);
    }
  }
  for (lookup_pipeline* each : all) each->serve_own_until(each->schedule_.chunks_in(each->own_));
  link.finish();
}

void lookup_pipeline::as_server(function_ref<void()> work) {
  struct scope {
    lookup_notes& notes;
    const served_batch* outer;
    ~scope() { notes.serving = outer; }
  };
  const scope serving{ring_.device->notes(), std::exchange(ring_.device->notes().serving, &batch_)};
  work();
}

void lookup_pipeline::serve_chunk(const std::byte* keys, std::byte* rows, index_t count) {
  batch_.chunk = keys;
  as_server([&] { serve_(keys, rows, count); });
}

void lookup_pipeline::add(const transfer& t) {
  if (t.bytes != 0) transfers_->push_back(t);
}

void lookup_pipeline::add_tick(exchange& link, index_t tick) {
  if (tick >= schedule_.ticks()) return;
  const index_t step = tick / schedule_.chunks_a_step();
  const index_t chunk = tick % schedule_.chunks_a_step();
  link.join(std::max(rows_in_slot_[tick % slots], chunk == 0 ? keys_of_step_[lesser(step, 1)] : 0));
  add_rows(step, chunk, tick % slots);
}

void lookup_pipeline::note_post(index_t tick, ticket posted) {
  if (tick < schedule_.ticks()) rows_in_slot_[tick % slots] = posted;
}

void lookup_pipeline::add_keys(index_t step) {
  schedule_.for_each_peer(step, [&](int ahead, int behind) {
    const interval out = routing_.wanted[ahead];
    const interval in = routing_.asked[behind];
    add(send_to(ring_.group.members[ahead], wanted_keys(out.start), out.size() * ring_.key_bytes));
    add(receive_from(ring_.group.members[behind], asked_keys(in.start), in.size() * ring_.key_bytes));
  });
}

void lookup_pipeline::add_rows(index_t step, index_t chunk, index_t slot) {
  std::byte* piece = staging(slot);
  schedule_.for_each_peer(step, [&](int ahead, int behind) {
    const interval served = schedule_.chunk_of(routing_.asked[behind], chunk);
    if (served.size() > 0) serve_chunk(asked_keys(served.start), piece, served.size());
    add(send_to(ring_.group.members[behind], piece, served.size() * ring_.row_bytes));
    piece += piece_bytes_;

    const interval back = schedule_.chunk_of(routing_.wanted[ahead], chunk);
    const std::size_t bytes = back.size() * ring_.row_bytes;
    add(land_ ? receive_from(ring_.group.members[ahead], arrival_, back.start << 32 | back.stop, bytes)
              : receive_from(ring_.group.members[ahead], fetched_rows(back.start), bytes));
  });
}

void lookup_pipeline::serve_own_until(index_t chunks) {
  for (; own_served_ < lesser(chunks, schedule_.chunks_in(own_)); ++own_served_) {
    const interval keys = schedule_.chunk_of(own_, own_served_);
    std::byte* rows = land_ ? staging(slots) : fetched_rows(keys.start);
    serve_chunk(wanted_keys(keys.start), rows, keys.size());
    if (land_) land_(keys, rows);
  }
}

}  // namespace meshax::detail
