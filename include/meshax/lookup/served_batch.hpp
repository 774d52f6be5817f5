#pragma once

#include <cstdint>
#include <memory>

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

/// The batch whose keys a lookup's functor is serving. A table finds it through its device, so it can check the ring
/// and spare the keys of the other chunks, whatever functor calls it.
struct served_batch {
  const ring_state& ring;
  const routing_state& routing;
  bool hides_table = false;                // whether the functor is the caller's host code, which may call any table
  const served_batch* next_leg = nullptr;  // round a circle
  exchange* link = nullptr;
  ticket keys_posted = 0;
  std::uint64_t lookup = 0;          // numbers the device's lookups; the legs of one share it
  const std::byte* chunk = nullptr;  // the keys that the functor was last given

  /// The keys that this device serves, with one copy from each device that asks.
  index_t key_count() const { return routing.wanted[ring.group.me].size() + routing.asked.total(); }

  /// Waits for them in stream order.
  MESHAX_INLINE void copy_keys(std::byte* to) const;

  /// It expires when the batch's keys are no longer needed.
  MESHAX_INLINE const batch_lease& lease() const;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/served_batch.ipp>
#endif
