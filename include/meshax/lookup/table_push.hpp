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
  const routing_state* routing = nullptr;
  const void* table = nullptr;  // null for the caller's own update
  bool capped = false;          // whether that table has a cap
  const std::byte* keys = nullptr;
  const float* sums = nullptr;
  index_t count = 0;
};

/// A table's `updater()`.
template <class F>
concept table_update = requires { typename decltype(F::function)::updated_table; };

/// Runs `require_room` on every device, and throws table_full on all if it does on one. Collective and blocking, but
/// only on a ring where some table has a cap; elsewhere it sends nothing.
MESHAX_INLINE void agree_on_room(const ring_state& ring, std::span<const pushed_sums> legs,
                                 function_ref<void()> require_room);

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/table_push.ipp>
#endif
