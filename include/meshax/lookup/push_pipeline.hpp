#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// The trip of a push round the ring, on bytes. The keys go first, so that each owner can number the distinct ones.
/// Then, while one chunk of sums travels, the owner adds up the chunk before it and the sender sums the one after it.
/// The device's own keys need no transfer, so their chunks are spread out to fill the waits.
///
/// Chunks are added in an order that the counts alone decide, so a CPU gives the same bits in every run.
class push_pipeline {
 public:
  push_pipeline(const push_pipeline&) = delete;
  push_pipeline& operator=(const push_pipeline&) = delete;
  virtual ~push_pipeline() = default;

  /// Runs the pushes of several rings over the same devices in step, with one post for all of them at each tick.
  static void run_together(std::span<push_pipeline* const> all) {
    ring_state& first = all[0]->ring_;
    operation op{"ring_push", first.op.type};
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
    for (push_pipeline* each : all) each->add_own_until(each->own_chunks());
    link.finish();
  }

  /// After the run: the distinct keys that came here. `ring.fetched` has their sums.
  const std::byte* keys() const { return alone() ? wanted_key(own_.start) : arrived_key(arrivals()); }
  index_t key_count() const { return key_count_; }

 protected:
  push_pipeline(ring_state& ring, const routing_state& routing, index_t sum_bytes)
      : ring_(ring),
        routing_(routing),
        sum_bytes_(sum_bytes),
        schedule_(ring.group, ring.options, routing.largest),
        own_(routing.wanted[ring.group.me]),
        piece_bytes_(round_up(
            lesser(ring.options.chunk_rows, greater(routing.largest, routing.distinct ? 0 : own_.size())) * sum_bytes,
            allocation_alignment)) {
    require(arrivals() <= most_ids, "ring_push: ", arrivals(), " keys come to one device, over the limit of ",
            most_ids);
    if (!alone()) ring.asked_keys.reserve<std::byte>(2 * arrivals() * ring.key_bytes);
    ring.staging.reserve<std::byte>((2 * slots * ring.options.peers_per_step + 1) * piece_bytes_);
    ring.fetched.reserve<std::byte>(arrivals() * sum_bytes);
  }

  /// Adds this device's gradients for some of the routing's keys to `sums`.
  virtual void sum(interval keys, std::byte* sums) = 0;

  /// Numbers the distinct ones among `count` keys, writes them to `distinct`, and returns how many there are. The first
  /// `known` keys differ from each other, and get their positions as numbers.
  virtual index_t number(const std::byte* keys, index_t count, index_t known, std::byte* distinct) = 0;

  /// Adds a row for each of some numbered keys to the row of `totals` with its number.
  virtual void merge(interval keys, const std::byte* rows, std::byte* totals) = 0;

 private:
  static constexpr index_t slots = 2;

  // The keys that arrive are this device's own, and then each sender's.
  index_t arrivals() const { return own_.size() + routing_.asked.total(); }
  interval arrivals_from(int sender) const {
    return {own_.size() + routing_.asked[sender].start, own_.size() + routing_.asked[sender].stop};
  }
  bool alone() const { return routing_.distinct && routing_.asked.total() == 0; }
  index_t own_chunks() const { return schedule_.chunks_in(own_); }
  device_backend& backend() const { return *ring_.device->backend(); }

  std::byte* wanted_key(index_t position) const { return routing_.keys.data() + position * ring_.key_bytes; }
  std::byte* arrived_key(index_t position) const { return ring_.asked_keys.data() + position * ring_.key_bytes; }
  std::byte* staging(index_t area) const {
    return ring_.staging.data() + area * ring_.options.peers_per_step * piece_bytes_;
  }

  void stage(interval keys, std::byte* piece) {
    if (keys.size() == 0) return;
    backend().fill(piece, 0, keys.size() * sum_bytes_);
    sum(keys, piece);
  }

  /// Calls `f(ahead, behind, chunk, outgoing piece, incoming piece)` for each peer of the tick.
  template <class F>
  void for_each_piece(index_t tick, const F& f) const {
    if (tick >= schedule_.ticks()) return;
    index_t offset = 0;
    schedule_.for_each_peer(tick / schedule_.chunks_a_step(), [&](int ahead, int behind) {
      f(ahead, behind, tick % schedule_.chunks_a_step(), staging(tick % slots) + offset,
        staging(slots + tick % slots) + offset);
      offset += piece_bytes_;
    });
  }

  void add_keys(std::vector<transfer>& to) const {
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

  void add_sums(index_t tick, std::vector<transfer>& to) {
    for_each_piece(tick, [&](int ahead, int behind, index_t chunk, std::byte* outgoing, std::byte* incoming) {
      const interval out = schedule_.chunk_of(routing_.wanted[ahead], chunk);
      const interval in = schedule_.chunk_of(arrivals_from(behind), chunk);
      stage(out, outgoing);
      to.push_back(send_to(ring_.group.members[ahead], outgoing, out.size() * sum_bytes_));
      to.push_back(receive_from(ring_.group.members[behind], incoming, in.size() * sum_bytes_));
    });
  }

  void start_totals() {
    key_count_ = own_.size();
    if (!alone()) {
      backend().copy_bytes(arrived_key(0), wanted_key(own_.start), own_.size() * ring_.key_bytes);
      key_count_ = number(arrived_key(0), arrivals(), routing_.distinct ? own_.size() : 0, arrived_key(arrivals()));
    }
    backend().fill(ring_.fetched.data(), 0, key_count_ * sum_bytes_);
  }

  void land(index_t tick) {
    for_each_piece(tick, [&](int /*ahead*/, int behind, index_t chunk, std::byte* /*outgoing*/, std::byte* incoming) {
      merge(schedule_.chunk_of(arrivals_from(behind), chunk), incoming, ring_.fetched.data());
    });
  }

  void add_own_until(index_t chunks) {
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

  ring_state& ring_;
  const routing_state& routing_;
  index_t sum_bytes_;
  ring_schedule schedule_;
  interval own_;
  index_t piece_bytes_;
  index_t own_added_ = 0;
  index_t key_count_ = 0;
};

}  // namespace meshax::detail
