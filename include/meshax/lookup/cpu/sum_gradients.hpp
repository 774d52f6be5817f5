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

  static index_t cells_for(index_t ids) { return 5 * ids + 3; }

  /// `scratch` has `cells_for` the routing's ids.
  ids_by_chunk(const ring_state& ring, const routing_state& routing, id_index* scratch) {
    const index_t ids = routing.ids;
    id_index* positions = scratch;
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

/// A key's row of sums takes a block of gradients at a time. A key with more gets a spare row, to which it carries
/// them.
template <class T>
class host_gradient_sums {
  using sum = sum_of<T>;

 public:
  host_gradient_sums(ring_state& ring, const routing_state& routing, const id_gradients<T>& gradients)
      : spare_(reserve(ring.grouping, routing.ids, gradients.width)),
        ids_(ring, routing, spare_.keys + routing.ids / block_terms),
        gradients_(gradients) {}

  /// Adds to `sums`, which has a row for each key of the chunk.
  void operator()(interval chunk, sum* sums) const {
    const auto list = ids_[chunk];
    const index_t width = gradients_.width;
    index_t used = 0;
    std::fill_n(spare_.tallies, chunk.size(), 0);
    loop_on_host(std::ssize(list), add_step{list.data(), chunk.start, gradients_, sums, spare_, &used});
    for (index_t r = 0; r < used; ++r)
      add_scaled(sums + spare_.keys[r] * width, spare_.rows + r * width, sum{1}, width);
  }

 private:
  struct spare_rows {
    sum* rows;
    id_index* tallies;  // for each key: the terms in its block, plus block_terms times its spare row, counted from 1
    id_index* keys;     // of each row
  };

  /// The cells of ids_by_chunk come last.
  static spare_rows reserve(buffer& scratch, index_t ids, index_t width) {
    const index_t most = ids / block_terms;
    const index_t row_cells = most * width * index_t{sizeof(sum)} / index_t{sizeof(id_index)};
    id_index* tallies = scratch.reserve<id_index>(row_cells + ids + most + ids_by_chunk::cells_for(ids)) + row_cells;
    return {scratch.as<sum>(), tallies, tallies + ids};
  }

  struct add_step {
    const ids_by_chunk::entry* list;
    index_t first_key;
    id_gradients<T> from;
    sum* sums;
    spare_rows spare;
    index_t* used;

    upcoming needs(index_t t) const { return {from.row(list[t].id), from.width * index_t{sizeof(T)}}; }
    void operator()(index_t t) const {
      const id_index id = list[t].id;
      const index_t key = list[t].key - first_key;
      add_scaled(sums + key * from.width, from.row(id), from.factor(id), from.width);
      if (++spare.tallies[key] % block_terms == 0) [[unlikely]]
        carry_block(key);
    }

    void carry_block(index_t key) const {
      index_t number = spare.tallies[key] / block_terms - 1;
      if (number == 0) {
        spare.keys[*used] = static_cast<id_index>(key);
        std::fill_n(spare.rows + *used * from.width, from.width, sum{0});
        number = ++*used;
      }
      spare.tallies[key] = static_cast<id_index>(number * block_terms);
      carry_row(sums + key * from.width, spare.rows + (number - 1) * from.width, from.width);
    }
  };

  spare_rows spare_;
  ids_by_chunk ids_;
  id_gradients<T> gradients_;
};

}  // namespace meshax::detail
