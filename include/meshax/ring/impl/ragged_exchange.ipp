#pragma once

#include <algorithm>
#include <limits>

#include <meshax/array/block_use.hpp>
#include <meshax/ring/ragged_exchange.hpp>

namespace meshax::detail {

ragged_exchange::ragged_exchange(device_context& device, const device_group& group, std::string_view type,
                                 const block_state& input, ring_options options, bool has_functor)
    : device_(device),
      group_(group),
      input_(input),
      row_bytes_(byte_size(input.shape.with(0, 1), input.element_bytes)),
      in_one_piece_(!has_functor && options.chunk_rows == 0) {
  require_on(device, input, name);
  options_ = resolve(options, row_bytes_, device.backend()->on_host(), group_.size());
  // A sum of hashes takes no longer than one.
  op_ = {name, type, std::nullopt,
         mix(4 * options.chunk_rows + (has_functor ? 1 : 0)) + mix(4 * index_t{options_.peers_per_step} + 2) +
             mix(4 * row_bytes_ + 3),
         advice};
  // Chunks exist to give the functor an early start.
  if (in_one_piece_) options_.chunk_rows = std::numeric_limits<index_t>::max();
}

std::vector<index_t> ragged_exchange::announce(std::span<const index_t> counts) {
  check_counts(counts);
  const ring_counts all = exchange_counts(device_, {.name = name, .type = op_.type, .advice = advice}, group_,
                                          op_.arguments, [&](int i) { return counts[i]; });
  if (const std::optional<int> other = all.disagreeing()) {
    fail(name, ": devices ", device_.id(), " and ", group_.members[*other],
         " disagree on the row width, the options, or whether there is a functor");
  }
  largest_ = all.largest();
  std::vector<index_t> received(counts.size());
  for (int i = 0; i < group_.size(); ++i) received[i] = all.from(i).count;
  outgoing_.assign(group_.size(), [&](int i) { return counts[i]; });
  incoming_.assign(group_.size(), [&](int i) { return received[i]; });
  return received;
}

block_state ragged_exchange::make_result(const block_state* target, index_t rows) const {
  const dims shape = input_.shape.with(0, rows);
  begin_read(name, input_);
  if (target == nullptr) return allocate_block(input_.backend, shape, input_.element_bytes);
  require_on(device_, *target, name);
  require(target->shape.with(0, shape[0]) == shape && target->shape[0] >= shape[0], name,
          ": the incoming rows of shape ", shape, " do not fit the buffer of shape ", target->shape);
  require(!overlap(*target, input_), name, ": the buffer overlaps the rows that are being sent");
  begin_write(name, *target);
  block_state result = *target;
  result.shape = shape;
  return result;
}

void ragged_exchange::run(const block_state& result, piece_handler landed) {
  const ring_schedule schedule(group_, options_, largest_, static_cast<index_t>(row_bytes_));
  exchange link(device_, op_);
  const auto hand_over = [&](int source, interval rows) {
    if (landed && rows.size() > 0) landed(source, rows, result);
  };

  ticket in_flight = post_tick(link, schedule, 0, result);
  const interval own = outgoing_[group_.me];
  input_.backend->copy_bytes(row(result, incoming_[group_.me].start), row(input_, own.start), own.size() * row_bytes_);
  // A post waits for the compute work before it, so each goes out ahead of the functor that it is to overlap.
  ticket next = post_tick(link, schedule, 1, result);
  for (index_t chunk = 0; chunk < schedule.own_chunks_in(own); ++chunk)
    hand_over(group_.me, schedule.own_chunk_of(incoming_[group_.me], chunk));
  for (index_t tick = 0; tick < schedule.ticks(); ++tick) {
    if (landed) link.join(in_flight);
    in_flight = std::exchange(next, post_tick(link, schedule, tick + 2, result));
    schedule.for_each_peer(tick / schedule.chunks_a_step(), [&](int /*ahead*/, int behind) {
      hand_over(behind, schedule.chunk_of(incoming_[behind], tick % schedule.chunks_a_step()));
    });
  }
  link.finish();
}

block_state ragged_exchange::run_in_pair(std::span<index_t> counts, const block_state* target) {
  check_counts(counts);
  const int me = group_.me;
  const int other = 1 - me;
  const int peer = group_.members[other];
  const std::byte* outgoing = row(input_, me == 0 ? counts[0] : 0);
  const std::size_t sent = counts[other] * row_bytes_;
  struct parcel {
    index_t count;  // its complement, if the rows follow
    std::byte rows[pair_room - sizeof(index_t)];
  };
  parcel mine;
  parcel theirs;
  const bool mine_fit = sent <= sizeof(mine.rows) && device_.tracing() == nullptr;
  mine.count = mine_fit ? counts[other] : ~counts[other];
  if (mine_fit) std::copy_n(outgoing, sent, mine.rows);
  transfer arrival = receive_from(peer, as_bytes(&theirs), sizeof(parcel));
  arrival.at_most = true;
  swap_uncounted(device_, op_, group_, send_to(peer, as_bytes(&mine), sizeof(index_t) + (mine_fit ? sent : 0)),
                 arrival);

  const bool theirs_fit = theirs.count >= 0;
  const std::byte* kept = row(input_, me == 0 ? 0 : counts[0]);
  counts[other] = theirs_fit ? theirs.count : ~theirs.count;
  block_state result = make_result(target, counts[0] + counts[1]);
  std::byte* incoming = row(result, me == 0 ? counts[0] : 0);
  const std::size_t received = counts[other] * row_bytes_;
  const auto copy_the_rest = [&] {
    std::copy_n(kept, counts[me] * row_bytes_, row(result, me == 0 ? 0 : counts[0]));
    if (theirs_fit) std::copy_n(theirs.rows, received, incoming);
  };
  device_.count_exchange(mine_fit ? sent : 0, theirs_fit ? received : 0);
  if (mine_fit && theirs_fit) {
    copy_the_rest();
  } else {
    swap_with_peer(device_, op_, group_, send_to(peer, outgoing, mine_fit ? 0 : sent),
                   receive_from(peer, incoming, theirs_fit ? 0 : received), copy_the_rest);
  }
  return result;
}

void ragged_exchange::check_counts(std::span<const index_t> counts) const {
  require(std::ssize(counts) == group_.size(), name, ": ", counts.size(), " send counts for a ring of ", group_.size(),
          " devices");
  index_t left = input_.shape[0];
  for (const index_t count : counts) {
    require(count >= 0, name, ": a send count is ", count);
    require(count <= left, name, ": the send counts add up to more than the buffer's ", input_.shape[0], " rows");
    left -= count;
  }
  require(left == 0, name, ": the send counts add up to ", input_.shape[0] - left, ", but the buffer has ",
          input_.shape[0], " rows; to send only some, pass block.rows(0, n)");
}

ticket ragged_exchange::post_tick(exchange& link, const ring_schedule& schedule, index_t tick,
                                  const block_state& result) {
  if (tick >= schedule.ticks()) return 0;
  transfers_.clear();
  schedule.for_each_peer(tick / schedule.chunks_a_step(), [&](int ahead, int behind) {
    const interval out = schedule.chunk_of(outgoing_[ahead], tick % schedule.chunks_a_step());
    const interval in = schedule.chunk_of(incoming_[behind], tick % schedule.chunks_a_step());
    if (out.size() > 0)
      transfers_.push_back(send_to(group_.members[ahead], row(input_, out.start), out.size() * row_bytes_));
    if (in.size() > 0)
      transfers_.push_back(receive_from(group_.members[behind], row(result, in.start), in.size() * row_bytes_));
  });
  return link.post(group_, transfers_);
}

}  // namespace meshax::detail
