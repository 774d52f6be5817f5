#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include <meshax/lookup/served_batch.hpp>

namespace meshax::detail {

/// The two trips of a lookup round the ring, on bytes: keys go ahead, rows come back.
///
/// While the functor serves one chunk into a staging slot, the rows of the chunks before it are in flight. The device's
/// own keys need no transfer, so their chunks are spread out to fill the waits. All keys leave at the start, those of
/// the first step ahead of the others, so that a table can wait for the whole batch before it evicts.
class lookup_pipeline {
 public:
  using server = function_ref<void(const std::byte* keys, std::byte* rows, index_t count)>;
  using lander = function_ref<void(interval keys, const std::byte* rows)>;

  /// Rows go to `land` as they arrive or, without one, to `ring.fetched`. `announce` runs before any leg serves a key.
  MESHAX_INLINE lookup_pipeline(ring_state& ring, const routing_state& routing, server serve, lander land,
                                function_ref<void()> announce, bool hides_table);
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
      pipeline->land_({cookie >> 32, cookie & no_id}, rows);
    }
  };

  std::byte* wanted_keys(index_t position) const { return routing_.keys.data() + position * ring_.key_bytes; }
  std::byte* asked_keys(index_t position) const { return ring_.asked_keys.data() + position * ring_.key_bytes; }
  std::byte* fetched_rows(index_t position) const { return ring_.fetched.data() + position * ring_.row_bytes; }
  std::byte* staging(index_t slot) const {
    return ring_.staging.data() + slot * ring_.options.peers_per_step * piece_bytes_;
  }

  MESHAX_INLINE void as_server(function_ref<void()> work);
  MESHAX_INLINE void serve_chunk(const std::byte* keys, std::byte* rows, index_t count);
  MESHAX_INLINE void add(const transfer& t);
  MESHAX_INLINE void add_tick(exchange& link, index_t tick);
  MESHAX_INLINE void note_post(index_t tick, ticket posted);
  MESHAX_INLINE void add_keys(index_t step);
  MESHAX_INLINE void add_rows(index_t step, index_t chunk, index_t slot);
  MESHAX_INLINE void serve_own_until(index_t chunks);

  ring_state& ring_;
  const routing_state& routing_;
  server serve_;
  lander land_;
  function_ref<void()> announce_;
  served_batch batch_;
  arrival arrival_{this};
  ring_schedule schedule_;
  interval own_;
  index_t own_served_ = 0;
  index_t piece_bytes_;
  std::array<ticket, 2> keys_of_step_{};  // the first, and all others
  std::array<ticket, slots> rows_in_slot_{};
  std::vector<transfer>* transfers_ = nullptr;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/lookup_pipeline.ipp>
#endif
