#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include <meshax/lookup/served_batch.hpp>
#include <meshax/lookup/tick_plan.hpp>

namespace meshax::detail {

/// The typed parts of one leg's lookup.
struct lookup_calls {
  /// Writes a row for each of some arrivals.
  function_ref<void(interval arrivals, const std::byte* keys, std::byte* rows)> serve{};

  /// Takes rows as they arrive. Without it, they go to `ring.fetched`.
  function_ref<void(interval keys, const std::byte* rows)> land{};

  bool hides_table = false;  // as in served_batch

  // The rest is for one of the library's tables.

  /// Runs before any leg changes a table.
  function_ref<void()> announce{};

  /// Finds the entries of all the arrivals. Later calls, without `afresh`, do so only if they have moved.
  function_ref<void(const arrived_keys& keys, bool afresh)> locate{};

  /// Takes the place of `serve` and `land` for a chunk of this device's own keys.
  function_ref<void(interval keys)> serve_own{};
};

/// The two trips of a lookup round the ring, on bytes: keys go ahead, rows come back.
///
/// While the functor serves one tick into a staging slot, the rows of the ticks before it are in flight. The device's
/// own keys need no transfer, so their chunks are spread out to fill the waits. All keys leave at the start, those of
/// the first step ahead of the others, so that a table can wait for the whole batch.
class lookup_pipeline {
 public:
  MESHAX_INLINE lookup_pipeline(ring_state& ring, const routing_state& routing, const lookup_calls& calls);
  lookup_pipeline(const lookup_pipeline&) = delete;
  lookup_pipeline& operator=(const lookup_pipeline&) = delete;
  MESHAX_INLINE ~lookup_pipeline();

  /// Runs the lookups of several rings over the same devices in step, with one post for all of them at each tick.
  static MESHAX_INLINE void run_together(std::span<lookup_pipeline* const> all);

 private:
  static constexpr index_t slots = 2;

  /// The sink of a chunk of rows, whose cookie holds the two ends of its range of keys.
  struct arrival {
    const lookup_pipeline* pipeline;
    void operator()(index_t cookie, const std::byte* rows) const {
      pipeline->calls_.land({cookie >> 32, cookie & no_id}, rows);
    }
  };

  std::byte* fetched_rows(index_t position) const { return ring_.fetched.data() + position * ring_.row_bytes; }
  std::byte* staging(index_t slot) const { return ring_.staging.data() + slot * slot_bytes_; }

  MESHAX_INLINE void as_server(function_ref<void()> work);
  MESHAX_INLINE void locate(bool afresh);
  MESHAX_INLINE void serve(interval arrivals, std::byte* rows);
  MESHAX_INLINE void add_tick(exchange& link, index_t tick, std::vector<transfer>& to);
  MESHAX_INLINE void serve_own_until(index_t chunks);

  ring_state& ring_;
  const routing_state& routing_;
  lookup_calls calls_;
  tick_plan plan_;
  served_batch batch_;
  arrival arrival_{this};
  index_t own_served_ = 0;
  index_t slot_bytes_;
  std::array<ticket, 2> keys_of_step_{};  // the first, and all others
  std::array<ticket, slots> rows_in_slot_{};
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/lookup_pipeline.ipp>
#endif
