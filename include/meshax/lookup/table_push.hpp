#pragma once

// A push into tables: they take one step each, on every device of the ring or on none.

#include <cstddef>
#include <span>

#include <meshax/lookup/tick_plan.hpp>

namespace meshax {

/// A batch's keys do not fit a table's cap. The table holds what it held before the call.
class table_full : public error {
 public:
  using error::error;
};

namespace detail {

class table_step;

/// What one leg of a push brings to this device.
struct pushed_sums {
  const ring_state* ring = nullptr;
  bool hides_table = false;          // whether the update is the caller's host code, which may call any table
  const void* table = nullptr;       // null for the caller's own update
  const table_step* step = nullptr;  // likewise
  bool fused = false;                // whether the last pass over each sum takes that step
  arrived_keys arrived{};

  // After the exchange, unless it is fused: the distinct keys and their sums.
  const std::byte* keys = nullptr;
  const std::byte* sums = nullptr;
  index_t count = 0;
};

/// What a push asks of a table's `updater()`. Where a call takes all the legs, it acts on those with its table.
class table_step {
 public:
  /// Whether the keys fit, as far as the host knows without seeing them.
  virtual bool has_room(std::span<const pushed_sums> legs) const = 0;

  /// Throws table_full unless the keys that have arrived fit. Blocks.
  virtual void require_room(std::span<const pushed_sums> legs) const = 0;

  /// For a fused step: each arrival's entry, after creating those that are missing.
  virtual const id_index* entries_of(const arrived_keys& arrived) const = 0;

  /// For a fused step: updates some entries, which are distinct or no_id, each with a row of `sums`.
  virtual void update_entries(const std::byte* keys, const id_index* entries, const float* sums,
                              index_t count) const = 0;

  /// Takes the step unless it was fused, counts it, and lets go of the batches.
  virtual void finish_step(std::span<const pushed_sums> legs) const = 0;

  /// The push has failed, and this device or another may have stepped some of the rows.
  virtual void break_off() const = 0;

 protected:
  ~table_step() = default;
};

/// A table's `updater()`.
template <class F>
concept table_update = requires { typename decltype(F::function)::updated_table; };

/// A push that is under way. A table that the caller's own update calls finds it through its device.
class running_push {
 public:
  /// Fuses the legs whose updates nothing else in the push can observe.
  MESHAX_INLINE explicit running_push(std::span<pushed_sums> all);

  /// Before any sum leaves. It throws table_full if a leg's table lacks room on any device, after `close()`. It calls
  /// `await_keys()` only if a table has to see them. Collective.
  MESHAX_INLINE void agree_on_room(function_ref<void()> await_keys, function_ref<void()> close);

  /// After the exchange: finishes the tables' steps, and calls `update(i)` for each other leg, in the legs' order.
  MESHAX_INLINE void finish(function_ref<void(std::size_t)> update) const;

  /// Runs `require_room`, and throws table_full if it does on any device that is about to take a step too.
  MESHAX_INLINE void agree_on_step(function_ref<void()> require_room) const;

  std::span<pushed_sums> legs;

 private:
  /// Whether a leg is the first with its table, and so acts for them all.
  MESHAX_INLINE bool leads(const pushed_sums& leg) const;

  bool agrees_ = false;  // whether each step in the caller's own update waits for the other devices
};

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/table_push.ipp>
#endif
