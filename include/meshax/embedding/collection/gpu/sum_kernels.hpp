#pragma once

// A GPU's sums of a batch's gradients, tick by tick: what the kernels of sum_by_key need for rows of many widths.

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/gpu/row_part.hpp>
#include <meshax/lookup/gpu/sum_gradients.hpp>
#include <meshax/primitives/group_reduce.hpp>

namespace meshax::detail {

struct alignas(8) gradient_source {
  const float* row;
  float factor;
  float limit;
  id_index width;  // zero for padding
};

struct list_sources_step {
  bag_arrays bags;
  const id_index* id_bags;
  batch_floats<const float> gradients;
  const float* limits;
  id_index padding_key;
  gradient_source* sources;
  id_index* keys;

  MESHAX_DEVICE void operator()(index_t i) const {
    const id_index bag = id_bags[i];
    const id_index f = bag / static_cast<id_index>(bags.samples);
    const feature_facts feature = bags.plan.features[f];
    const id_index key = bags.links[i];
    const float scale = feature.kind == feature_kind::mean ? bags.scales[bag] : 1.0F;
    sources[i] = {bags.row_in(gradients, f, bag - f * bags.samples, i),
                  feature.weighted ? scale * bags.weights[i] : scale, limits[feature.slot],
                  key == no_id ? 0 : feature.width};
    keys[i] = key == no_id ? padding_key : key;
  }
};

/// What the kernels read. To them, a row_part is the columns from j on.
struct listed_gradients {
  using value_type = float;
  static constexpr float limit = unclipped;  // Each has its own.

  const gradient_source* sources;
  bool is_aligned;

  MESHAX_DEVICE static id_index row_number(id_index i) { return i; }
  MESHAX_DEVICE float factor(id_index i) const { return sources[i].factor; }

  template <int N>
  MESHAX_DEVICE columns<float, N> load(id_index i, index_t j) const {
    const gradient_source source = sources[i];
    columns<float, N> values = row_part{source.width, static_cast<id_index>(j) / N, is_aligned}.load(source.row);
    for (int c = 0; c < N; ++c) values.at[c] = clipped(values.at[c], source.limit);
    return values;
  }
};

/// The tick in which a wanted key's sum leaves, as batch_state::add_sums has it.
struct sum_ticks {
  const index_t* starts;  // of the bins
  id_index sharded;
  id_index shards;
  id_index position;
  id_index peers;
  id_index chunk_rows;
  id_index chunks;
  id_index own_tick;

  MESHAX_DEVICE index_t start_of(index_t owner) const { return starts[owner * sharded]; }

  MESHAX_DEVICE id_index of(id_index key) const {
    if (key >= start_of(shards)) return 0;
    const auto owner = static_cast<id_index>(first_where(1, shards, [&](index_t o) { return start_of(o) > key; }) - 1);
    if (owner == position) return own_tick;
    const id_index distance = owner + (owner < position ? shards : 0) - position;
    return (distance - 1) / peers * chunks + static_cast<id_index>(key - start_of(owner)) / chunk_rows;
  }
};

/// Where the kernels put the sums.
struct placed_sums {
  const key_row* key_rows;
  float* sums;
  bool is_aligned;  // as the gradients are
  sum_ticks ticks;
  id_index tick;

  MESHAX_DEVICE static id_index locate(index_t key) { return static_cast<id_index>(key); }
  MESHAX_DEVICE index_t columns_due(id_index key) const { return ticks.of(key) == tick ? key_rows[key].width() : 0; }

  template <int N>
  MESHAX_DEVICE key_row fetch(id_index key, index_t /*j*/) const {
    return key_rows[key];
  }

  template <int N>
  MESHAX_DEVICE void put(index_t /*key*/, id_index /*place*/, index_t j, key_row row, columns<float, N> sum) const {
    row_part{static_cast<id_index>(row.width()), static_cast<id_index>(j) / N, is_aligned}.store(sum,
                                                                                                 sums + row.place());
  }
};

struct alignas(8) tile_facts {
  id_index parts;  // of its widest key
  id_index tick;   // the first that needs one of its keys
};

/// Every wanted key has an id, so a tile has all the keys between its first and its last.
struct measure_tiles_step {
  static constexpr bool takes_team = true;

  sorted_items sorted;
  const key_row* key_rows;
  sum_ticks ticks;
  tile_facts* facts;

  template <class Team>
  MESHAX_DEVICE void operator()(index_t t, const Team& team) const {
    using tiles = summed_tiles<float>;
    const id_index last = sorted.keys[lesser((t + 1) * tiles::tile + tiles::reach, sorted.count) - 1];
    tile_facts own{0, no_id};
    for (id_index key = sorted.keys[t * tiles::tile] + team.rank(); key <= last; key += team.size()) {
      const id_index parts = row_part::count_in(key_rows[key].width());
      const id_index tick = ticks.of(key);
      own = {parts > own.parts ? parts : own.parts, tick < own.tick ? tick : own.tick};
    }
    own = {reduce_over(team, own.parts, max_op{}), reduce_over(team, own.tick, min_op{})};
    if (team.rank() == 0) facts[t] = own;
  }
};

struct sum_due_tiles_step {
  sum_tiles_kernel<listed_gradients, 4, placed_sums> sums;
  const tile_facts* facts;

  MESHAX_DEVICE id_index parts(index_t t) const {
    const tile_facts tile = facts[t];
    return tile.tick == sums.outlet.tick ? tile.parts : 0;
  }

  template <class Team>
  MESHAX_DEVICE void operator()(index_t t, const Team& team) const {
    sums.sum_tile(t, index_t{4} * facts[t].parts, team.rank(), team.size());
  }
};

}  // namespace meshax::detail
