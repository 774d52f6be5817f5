#pragma once

#include <cstddef>

#include <meshax/core/layout.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax {

/// Every device of a ring gives the same chunk_rows and peers_per_step.
struct ring_options {
  /// The most rows in one transfer or one call of the functor. Zero picks a size in bytes on CPUs, and on GPUs
  /// cuts a large batch into a few ticks.
  index_t chunk_rows = 0;

  /// How many peers one step exchanges with. N - 1 or more makes the ring one fused exchange. Zero picks 1 on
  /// CPUs, and on GPUs all of them up to 8, or more if that would take over 8 steps.
  int peers_per_step = 0;

  /// For lookups: whether an id that repeats on a device is fetched only once.
  bool deduplicate = true;
};

namespace detail {

/// Fills in the defaults. A CPU's chunk stays in its core's cache. A GPU's stays zero, since it depends on the batch.
MESHAX_INLINE ring_options resolve(ring_options options, std::size_t row_bytes, bool on_host, int devices);

/// Step s pairs a device with those at some distances ahead of it and behind it. A step is cut into ticks of one chunk
/// for each peer. All devices count the same ticks, enough for the largest piece anywhere on the ring.
class ring_schedule {
 public:
  MESHAX_INLINE ring_schedule(const device_group& group, const ring_options& options, index_t largest_piece,
                              index_t row_bytes);

  int steps() const { return static_cast<int>(ceil_div(size_ - 1, peers_)); }
  int peers_a_step() const { return peers_; }
  index_t chunk_rows() const { return chunk_rows_; }
  index_t chunks_a_step() const { return chunks_; }
  index_t ticks() const { return steps() * chunks_; }

  /// Calls `f(ahead, behind)` with positions on the ring. Steps past the last have no peers.
  template <class F>
  void for_each_peer(index_t step, const F& f) const {
    for (index_t distance = 1 + step * peers_; distance < lesser(size_, 1 + (step + 1) * peers_); ++distance) {
      f(static_cast<int>((me_ + distance) % size_), static_cast<int>((me_ + size_ - distance) % size_));
    }
  }

  index_t chunks_in(interval rows) const { return ceil_div(rows.size(), chunk_rows_); }

  /// Empty past the end of `rows`.
  interval chunk_of(interval rows, index_t chunk) const { return cut(rows, chunk, chunk_rows_); }

  /// The same for the rows that a device keeps. By default a GPU has half of them beside its first transfer and half
  /// beside its last, however small the others' chunks are.
  index_t own_chunks_in(interval rows) const { return ceil_div(rows.size(), own_rows(rows)); }
  interval own_chunk_of(interval rows, index_t chunk) const { return cut(rows, chunk, own_rows(rows)); }

 private:
  static interval cut(interval rows, index_t chunk, index_t length) {
    const index_t start = rows.start + lesser(rows.size(), chunk * length);
    return {start, start + lesser(length, rows.stop - start)};
  }

  index_t own_rows(interval rows) const {
    return by_batch_ ? greater(1, ceil_div(rows.size(), ticks() > 1 ? 2 : 1)) : chunk_rows_;
  }

  int size_;
  int me_;
  int peers_;
  bool by_batch_;
  index_t chunk_rows_;
  index_t chunks_;
};

/// Consecutive ranges of rows, one for each position on the ring.
class ring_ranges {
 public:
  template <class CountOf>
  void assign(int devices, const CountOf& count_of) {
    starts_.resize(devices + 1);
    for (int i = 0; i < devices; ++i) starts_[i + 1] = starts_[i] + count_of(i);
  }

  interval operator[](int i) const { return {starts_[i], starts_[i + 1]}; }
  index_t total() const { return starts_.back(); }

 private:
  std::vector<index_t> starts_;
};

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/ring/impl/schedule.ipp>
#endif
