#pragma once

// On a CPU, sums the gradients of the ids that share a key.

#include <algorithm>
#include <span>

#include <meshax/lookup/cpu/add_scaled.hpp>
#include <meshax/lookup/cpu/key_positions.hpp>
#include <meshax/lookup/id_gradients.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// A routing's ids, sorted by the chunk in which their key travels.
class ids_by_chunk {
 public:
  struct entry {
    id_index id;
    id_index key;
  };

  ids_by_chunk(ring_state& ring, const routing_state& routing) {
    const index_t ids = routing.ids;
    auto* positions = ring.grouping.reserve<id_index>(5 * ids + 3);
    id_index* chunk_of = chunk_of_ = positions + ids + 1;
    id_index* starts = starts_ = chunk_of + ids;
    entry* entries = entries_ = reinterpret_cast<entry*>(starts + ids + 2);
    const ring_schedule schedule(ring.group, ring.options, routing.largest);
    id_index chunks = 0;
    for (int owner = 0; owner < ring.group.size(); ++owner) {
      for (index_t c = 0; c < schedule.chunks_in(routing.wanted[owner]); ++c) {
        const interval keys = schedule.chunk_of(routing.wanted[owner], c);
        std::fill_n(chunk_of + keys.start, keys.size(), chunks++);
      }
    }
    find_positions(routing, positions);
    // Counted two cells on and placed from one cell on, the cursors end as the starts.
    std::fill_n(starts, chunks + 2, 0);
    for (index_t i = 0; i < ids; ++i) ++starts[chunk_of[positions[i]] + 2];
    for (index_t c = 0; c < chunks; ++c) starts[c + 2] += starts[c + 1];
    for (index_t i = 0; i < ids; ++i)
      entries[starts[chunk_of[positions[i]] + 1]++] = {static_cast<id_index>(i), positions[i]};
  }

  /// `keys` is one of the schedule's chunks, and not empty.
  std::span<const entry> operator[](interval keys) const {
    const id_index chunk = chunk_of_[keys.start];
    return {entries_ + starts_[chunk], entries_ + starts_[chunk + 1]};
  }

 private:
  id_index* chunk_of_;  // for each key
  id_index* starts_;
  entry* entries_;
};

template <class T>
class host_gradient_sums {
 public:
  host_gradient_sums(ring_state& ring, const routing_state& routing, const id_gradients<T>& gradients)
      : ids_(ring, routing), gradients_(gradients) {}

  /// Adds to `sums`, which has a row for each key of the chunk.
  void operator()(interval chunk, sum_of<T>* sums) const {
    const auto list = ids_[chunk];
    loop_on_host(std::ssize(list), add_step{list.data(), chunk.start, gradients_, sums});
  }

 private:
  struct add_step {
    const ids_by_chunk::entry* list;
    index_t first_key;
    id_gradients<T> from;
    sum_of<T>* sums;

    upcoming needs(index_t t) const { return {from.row(list[t].id), from.width * index_t{sizeof(T)}}; }
    void operator()(index_t t) const {
      const auto [id, key] = list[t];
      add_scaled(sums + (key - first_key) * from.width, from.row(id), from.factor(id), from.width);
    }
  };

  ids_by_chunk ids_;
  id_gradients<T> gradients_;
};

}  // namespace meshax::detail
