#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <meshax/lookup/id_gradients.hpp>
#include <meshax/lookup/table_push.hpp>
#include <meshax/lookup/tick_plan.hpp>

namespace meshax::detail {

template <class T>
struct push_arguments {
  ring_state& ring;
  const routing_state& routing;
  id_gradients<T> gradients;
};

/// The trip of a push round the ring, on bytes. The keys go first. Then, while one tick
/// of sums travels, the sender sums the next. The device's own keys need no transfer, and fill the waits.
///
/// A CPU's owner adds up each tick as it lands, while that is in its cache. A GPU's keeps them all for one pass, which
/// moves fewer bytes. Either adds in an order that the ids alone decide, so every run gives the same bits.
class push_pipeline {
 public:
  push_pipeline(const push_pipeline&) = delete;
  push_pipeline& operator=(const push_pipeline&) = delete;
  virtual ~push_pipeline() = default;

  /// Runs the pushes of several rings over the same devices in step, with one post for all of them at each tick. It
  /// fills in `push.legs`, and makes the updates of those that are fused.
  static MESHAX_INLINE void run_together(std::span<push_pipeline* const> all, running_push& push);

 protected:
  push_pipeline(ring_state& ring, const routing_state& routing, index_t sum_bytes)
      : ring_(ring), routing_(routing), plan_(ring, routing), sum_bytes_(sum_bytes) {}

  /// Makes room for the sums. A GPU also sorts its ids.
  virtual void start() = 0;

  /// Sums what the tick sends, and lists its transfers.
  virtual void add_sums(index_t tick, std::vector<transfer>& to) = 0;

  /// Sums the first `part` of `parts` of the keys that this device keeps.
  virtual void sum_own(index_t part, index_t parts) = 0;

  /// Finds the repeats among the keys that have arrived.
  virtual void number_arrivals() = 0;

  /// On a CPU, after the tick's transfers.
  virtual void land(index_t /*tick*/) {}

  /// After all the transfers.
  virtual void finish_totals() = 0;

  device_backend& backend() const { return *ring_.device->backend(); }

  ring_state& ring_;
  const routing_state& routing_;
  tick_plan plan_;
  index_t sum_bytes_;
  pushed_sums* leg_ = nullptr;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/push_pipeline.ipp>
#endif
