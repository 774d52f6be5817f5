#pragma once

#include <algorithm>
#include <utility>

#include <meshax/lookup/lookup_pipeline.hpp>
#include <meshax/lookup/scoped_note.hpp>

namespace meshax::detail {

lookup_pipeline::lookup_pipeline(ring_state& ring, const routing_state& routing, const lookup_calls& calls)
    : ring_(ring),
      routing_(routing),
      calls_(calls),
      plan_(ring, routing),
      batch_{ring, routing, calls.hides_table},
      slot_bytes_(round_up(lesser(plan_.tick_rows(), routing.asked.total()) * ring.row_bytes, allocation_alignment)) {
  const index_t own_rows = calls.land && !calls.serve_own ? plan_.own_rows() : 0;
  ring.staging.reserve<std::byte>(slots * slot_bytes_ + own_rows * ring.row_bytes);
  const bool fetches = !calls.serve_own || routing.wanted.total() > plan_.own().size();
  if (!calls.land && fetches) ring.fetched.reserve<std::byte>(routing.wanted.total() * ring.row_bytes);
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
    op.arguments = fingerprint(op.arguments, each->ring_.arguments);
    ticks = greater(ticks, each->plan_.ticks());
    if (each->plan_.ticks() > 0) early_steps = std::max(early_steps, std::min(2, each->plan_.schedule().steps()));
  }
  exchange link(*first.device, op);
  for (int step = 0; step < early_steps; ++step) {
    first.transfers.clear();
    for (lookup_pipeline* each : all)
      each->plan_.add_keys(step, step == 0 ? 1 : each->plan_.schedule().steps(), first.transfers);
    const ticket posted = link.post(first.group, first.transfers);
    for (lookup_pipeline* each : all) each->keys_of_step_[step] = posted;
  }
  const std::uint64_t lookup = ++notes_of(*first.device).lookups;
  const served_batch* before = &all.back()->batch_;
  for (lookup_pipeline* each : all) {
    each->batch_.next_leg = std::exchange(before, &each->batch_);
    each->batch_.link = &link;
    each->batch_.keys_posted = std::max(each->keys_of_step_[0], each->keys_of_step_[1]);
    each->batch_.lookup = lookup;
  }
  for (lookup_pipeline* each : all) {
    if (each->calls_.announce) each->as_server(each->calls_.announce);
  }
  for (lookup_pipeline* each : all) {
    each->locate(/*afresh=*/true);
    each->serve_own_until(1);
  }
  for (index_t tick = 0; tick < ticks; ++tick) {
    first.transfers.clear();
    for (lookup_pipeline* each : all) each->add_tick(link, tick, first.transfers);
    const ticket posted = link.post(first.group, first.transfers);
    for (lookup_pipeline* each : all) {
      each->rows_in_slot_[tick % slots] = posted;
      each->serve_own_until(each->plan_.own_chunks() * (tick + 1) / ticks);
    }
  }
  for (lookup_pipeline* each : all) each->serve_own_until(each->plan_.own_chunks());
  for (lookup_pipeline* each : all) each->locate(/*afresh=*/false);
  link.finish();
}

void lookup_pipeline::as_server(function_ref<void()> work) {
  const scoped_note serving(notes_of(*ring_.device).serving, batch_);
  work();
}

void lookup_pipeline::locate(bool afresh) {
  if (!calls_.locate) return;
  if (afresh) batch_.link->join(batch_.keys_posted);
  plan_.join_keys();
  as_server([&] { calls_.locate(plan_.keys(), afresh); });
}

void lookup_pipeline::serve(interval arrivals, std::byte* rows) {
  if (arrivals.size() == 0) return;
  batch_.chunk = plan_.key_of(arrivals.start);
  as_server([&] { calls_.serve(arrivals, batch_.chunk, rows); });
}

void lookup_pipeline::add_tick(exchange& link, index_t tick, std::vector<transfer>& to) {
  if (tick >= plan_.ticks()) return;
  const index_t chunks = plan_.schedule().chunks_a_step();
  link.join(std::max(rows_in_slot_[tick % slots], tick % chunks == 0 ? keys_of_step_[lesser(tick / chunks, 1)] : 0));

  // Pieces that lie side by side are served in one call, within the bound that chunk_rows sets on the caller's code.
  const index_t most = calls_.locate || ring_.options.chunk_rows == 0 ? most_ids : ring_.options.chunk_rows;
  interval run;
  std::byte* next = staging(tick % slots);
  const auto serve_run = [&] { serve(run, next - run.size() * ring_.row_bytes); };
  plan_.for_each_piece(tick, [&](const tick_piece& piece) {
    if (const std::size_t bytes = piece.arrivals.size() * ring_.row_bytes; bytes != 0) {
      if (piece.arrivals.start != run.stop || piece.arrivals.stop - run.start > most) {
        serve_run();
        run.start = piece.arrivals.start;
      }
      run.stop = piece.arrivals.stop;
      to.push_back(send_to(piece.behind, next, bytes));
      next += bytes;
    }
    if (const std::size_t bytes = piece.wanted.size() * ring_.row_bytes; bytes != 0) {
      to.push_back(calls_.land
                       ? receive_from(piece.ahead, arrival_, piece.wanted.start << 32 | piece.wanted.stop, bytes)
                       : receive_from(piece.ahead, fetched_rows(piece.wanted.start), bytes));
    }
  });
  serve_run();
}

void lookup_pipeline::serve_own_until(index_t chunks) {
  for (; own_served_ < lesser(chunks, plan_.own_chunks()); ++own_served_) {
    const interval keys = plan_.own_chunk(own_served_);
    if (calls_.serve_own) {
      as_server([&] { calls_.serve_own(keys); });
      continue;
    }
    std::byte* rows = calls_.land ? staging(slots) : fetched_rows(keys.start);
    serve(plan_.as_arrivals(keys), rows);
    if (calls_.land) calls_.land(keys, rows);
  }
}

}  // namespace meshax::detail
