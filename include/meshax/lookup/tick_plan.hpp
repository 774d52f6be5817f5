#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// The keys that a routing brings to this device, with one copy from each device that wants them.
struct arrived_keys {
  const routing_state* routing = nullptr;
  std::uint64_t order = 0;  // equal for two rings if they lay the keys out alike
  const std::byte* keys = nullptr;
  index_t count = 0;
};

/// What a tick carries between this device and two of its peers.
struct tick_piece {
  int ahead;   // a device, which owns the keys `wanted`
  int behind;  // a device, which sends the `arrivals`
  interval wanted;
  interval arrivals;
};

/// A routing on a ring's schedule. It numbers the *arrivals*: first the keys that this device keeps, and then those of
/// each step. On a GPU these lie in tick order, so that one kernel serves a tick. On a CPU each sender's lie together,
/// so that they are one message.
class tick_plan {
 public:
  /// Makes room for the arrivals' keys.
  MESHAX_INLINE tick_plan(ring_state& ring, const routing_state& routing);

  const ring_schedule& schedule() const { return schedule_; }
  index_t ticks() const { return schedule_.ticks(); }

  /// Positions among the routing's keys.
  interval own() const { return own_; }
  index_t own_chunks() const { return schedule_.own_chunks_in(own_); }
  interval own_chunk(index_t chunk) const { return schedule_.own_chunk_of(own_, chunk); }
  interval as_arrivals(interval own_keys) const { return {own_keys.start - own_.start, own_keys.stop - own_.start}; }

  index_t arrivals() const { return own_.size() + routing_.asked.total(); }

  /// Bounds on the rows that one tick sends or receives, and on those of an own chunk.
  index_t tick_rows() const { return lesser(schedule_.chunk_rows(), routing_.largest) * schedule_.peers_a_step(); }
  index_t own_rows() const { return own_chunk(0).size(); }

  /// Ticks past the last have no pieces.
  MESHAX_INLINE void for_each_piece(index_t tick, function_ref<void(const tick_piece&)> f) const;

  /// The transfers of the keys of the steps from `first` up to `stop`.
  MESHAX_INLINE void add_keys(int first, int stop, std::vector<transfer>& to) const;

  /// Where an arrival's key lies. The keys that are this device's own are not yet beside the others.
  MESHAX_INLINE std::byte* key_of(index_t arrival) const;

  /// All the keys in one array, which is complete once they have come and `join_keys` has been called.
  MESHAX_INLINE arrived_keys keys() const;
  MESHAX_INLINE void join_keys();

 private:
  MESHAX_INLINE index_t arrivals_before(index_t step) const;
  std::byte* wanted_key(index_t position) const { return routing_.keys.data() + position * ring_.key_bytes; }

  ring_state& ring_;
  const routing_state& routing_;
  ring_schedule schedule_;
  interval own_;
  bool in_tick_order_;
  bool joined_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/tick_plan.ipp>
#endif
