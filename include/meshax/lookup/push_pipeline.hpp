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
  static MESHAX_INLINE void run_together(std::span<push_pipeline* const> all);

  /// After the run: the distinct keys that came here. `ring.fetched` has their sums.
  const std::byte* keys() const { return alone() ? wanted_key(own_.start) : arrived_key(arrivals()); }
  index_t key_count() const { return key_count_; }

 protected:
  MESHAX_INLINE push_pipeline(ring_state& ring, const routing_state& routing, index_t sum_bytes);

  /// Adds this device's gradients for some of the routing's keys to `sums`.
  virtual void sum(interval keys, std::byte* sums) = 0;

  /// Numbers the distinct ones among `count` keys, writes them to `distinct`, and returns how many there are. The first
  /// `known` keys differ from each other, and get their positions as numbers.
  virtual index_t number(const std::byte* keys, index_t count, index_t known, std::byte* distinct) = 0;

  /// Adds a row for each of some numbered keys to the row of `totals` with its number.
  virtual void merge(interval keys, const std::byte* rows, std::byte* totals) = 0;

  /// Follows the last merge.
  virtual void finish_totals(std::byte* totals) = 0;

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

  MESHAX_INLINE void stage(interval keys, std::byte* piece);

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

  MESHAX_INLINE void add_keys(std::vector<transfer>& to) const;
  MESHAX_INLINE void add_sums(index_t tick, std::vector<transfer>& to);
  MESHAX_INLINE void start_totals();
  MESHAX_INLINE void land(index_t tick);
  MESHAX_INLINE void add_own_until(index_t chunks);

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

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/push_pipeline.ipp>
#endif
