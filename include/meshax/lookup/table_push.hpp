#pragma once

// The end of a push into tables: they take one step each, on every device of the ring or on none.

#include <cstddef>
#include <span>

#include <meshax/lookup/ring_state.hpp>

namespace meshax {

/// A batch's keys do not fit a table's cap. The table holds what it held before the call.
class table_full : public error {
 public:
  using error::error;
};

namespace detail {

/// What one leg of a push has brought to this device.
struct pushed_sums {
  const ring_state* ring = nullptr;
  const routing_state* routing = nullptr;
  bool hides_table = false;     // whether the update is the caller's host code, which may call any table
  const void* table = nullptr;  // null for the caller's own update
  bool capped = false;          // whether that table has a cap
  const std::byte* keys = nullptr;
  const float* sums = nullptr;
  index_t count = 0;
};

/// A table's `updater()`.
template <class F>
concept table_update = requires { typename decltype(F::function)::updated_table; };

/// A push whose updates are running. A table that the caller's own update calls finds it through its device.
struct running_push {
  std::span<const pushed_sums> legs;
  bool agrees = false;  // whether each step of such a table waits for the other devices

  /// Runs `require_room`, and throws table_full if it does on any device that is about to take a step too.
  MESHAX_INLINE void agree_on_step(function_ref<void()> require_room) const;
};

/// Runs `require_room` and then `update`. If the first throws table_full on one device, all throw it and none updates.
/// Collective and blocking, but only on a ring where some table has a cap; elsewhere it sends nothing.
MESHAX_INLINE void finish_push(std::span<const pushed_sums> legs, function_ref<void()> require_room,
                               function_ref<void()> update);

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/table_push.ipp>
#endif
