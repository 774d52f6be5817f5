#pragma once

// On a GPU, sums the gradients of the ids that share a key. A counting sort groups the ids by key. Each team of lanes
// then takes the same number of ids, so a hot key is shared out, and only keys that span teams need atomics.

#include <meshax/lookup/id_gradients.hpp>
#include <meshax/lookup/ring_state.hpp>
#include <meshax/primitives/atomics.hpp>
#include <meshax/primitives/columns.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/scan.hpp>
#include <meshax/primitives/shared_sum.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax::detail {

/// The ids in the order of their keys.
struct grouped_ids {
  static constexpr index_t tile = 1024;

  const id_index* positions;  // of each id's key
  id_index* ranks;            // of each id, among those with its key
  id_index* order;
  id_index* starts;       // each key's count, and then its start within its tile of keys
  id_index* tile_starts;  // each tile's count, and then its start

  MESHAX_HOST_DEVICE index_t start(index_t key) const { return index_t{tile_starts[key / tile]} + starts[key]; }
  MESHAX_HOST_DEVICE id_index key_at(index_t place) const { return positions[order[place]]; }
};

template <class Platform>
struct rank_ids_step {
  grouped_ids g;
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    g.ranks[i] = step_atomics<Platform>::increment(g.starts[g.positions[i]]);
  }
};

struct order_ids_step {
  grouped_ids g;
  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    g.order[g.start(g.positions[i]) + g.ranks[i]] = static_cast<id_index>(i);
  }
};

inline constexpr int ids_a_team = 32;

inline constexpr index_t hot_ids = ids_a_team * block_terms;

/// A key with `hot_ids` or more has a wider sum, which the last team to arrive rounds. Such keys start at least that
/// far apart, which gives each a row here.
template <class Platform, class Sum>
struct hot_keys {
  shared_sum<Platform, Sum>* sums;
  id_index* arrived;  // the teams that have added to each column
};

template <class Platform, class T, int N>
struct sum_ids_kernel {
  using sum = sum_of<T>;
  using part = columns<sum, N>;
  static constexpr int ids_in_flight = 4;

  grouped_ids g;
  hot_keys<Platform, sum> hot;
  id_gradients<T> from;
  interval keys;
  sum* sums;
  int lane_bits;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t lanes = index_t{1} << lane_bits;
    const index_t begin = g.start(keys.start);
    const index_t end = g.start(keys.stop);
    const index_t stride = (thread.size() >> lane_bits) * ids_a_team;
    for (index_t first = begin + (thread.rank() >> lane_bits) * ids_a_team; first < end; first += stride) {
      const index_t stop = lesser(first + ids_a_team, end);
      const bool shares_first = first > begin && g.key_at(first - 1) == g.key_at(first);
      const bool shares_last = stop < end && g.key_at(stop - 1) == g.key_at(stop);
      for (index_t j = (thread.rank() & (lanes - 1)) * N; j < from.width; j += lanes * N)
        sum_columns(first, stop, j, shares_first, shares_last);
    }
  }

  MESHAX_DEVICE void sum_columns(index_t first, index_t stop, index_t j, bool shared, bool shares_last) const {
    id_index key = g.key_at(first);
    part total{};
    for (index_t place = first; place < stop; place += ids_in_flight) {
      id_index next_keys[ids_in_flight];
      sum factors[ids_in_flight];
      columns<T, N> values[ids_in_flight];
      for (int r = 0; r < ids_in_flight; ++r) {
        const id_index id = g.order[lesser(place + r, stop - 1)];
        next_keys[r] = g.positions[id];
        factors[r] = from.factor(id);
        values[r] = columns<T, N>::load(from.row(id) + j);
      }
      for (int r = 0; r < ids_in_flight; ++r) {
        if (next_keys[r] != key) {
          deposit(key, j, total, shared);
          key = next_keys[r];
          total = {};
          shared = false;
        }
        for (int c = 0; c < N; ++c)
          total.at[c] += place + r < stop ? factors[r] * static_cast<sum>(values[r].at[c]) : sum{0};
      }
    }
    deposit(key, j, total, shared || shares_last);
  }

  MESHAX_DEVICE void deposit(id_index key, index_t j, part total, bool shared) const {
    sum* to = sums + (key - keys.start) * from.width + j;
    if (shared) {
      const interval ids{g.start(key), g.start(index_t{key} + 1)};
      if (ids.stop - ids.start < hot_ids) {
        for (int c = 0; c < N; ++c) step_atomics<Platform>::add(to[c], total.at[c]);
        return;
      }
      if (!add_to_hot_key(ids, j, total)) return;
    }
    part held = part::load(to);
    for (int c = 0; c < N; ++c) held.at[c] += total.at[c];
    held.store(to);
  }

  /// Says whether this team is the key's last. If so, `total` becomes that of all its teams.
  MESHAX_DEVICE bool add_to_hot_key(interval ids, index_t j, part& total) const {
    const index_t begin = g.start(keys.start);
    const index_t teams = (ids.stop - 1 - begin) / ids_a_team - (ids.start - begin) / ids_a_team + 1;
    const index_t cell = ids.start / hot_ids * from.width + j;
    for (int c = 0; c < N; ++c) hot.sums[cell + c].add(total.at[c]);
    if (Platform::kernels::arrive(hot.arrived[cell], id_index{1}) != teams) return false;
    for (int c = 0; c < N; ++c) total.at[c] = hot.sums[cell + c].rounded();
    return true;
  }
};

template <class Platform, class T>
class kernel_gradient_sums {
 public:
  kernel_gradient_sums(ring_state& ring, const routing_state& routing, const id_gradients<T>& gradients)
      : backend_(ring.device->backend().get()), ids_(routing.ids), gradients_(gradients) {
    if (ids_ == 0) return;
    const index_t starts = routing.wanted.total() + 1;
    const index_t tiles = ceil_div(starts, grouped_ids::tile);
    // What starts as zeros comes first: the hot keys' sums and counts, and the keys' counts.
    const index_t hot_cells = ids_ / hot_ids * gradients.width;
    using hot_sum = shared_sum<Platform, sum_of<T>>;
    const index_t sum_cells = hot_cells * index_t{sizeof(hot_sum)} / index_t{sizeof(id_index)};
    auto* scratch = ring.grouping.reserve<id_index>(sum_cells + hot_cells + 3 * ids_ + 1 +
                                                    ceil_div(ids_ + 1, grouped_ids::tile) + index_t{2} * warp_threads);
    hot_ = {reinterpret_cast<hot_sum*>(scratch), scratch + sum_cells};
    id_index* counts = scratch + round_up(sum_cells + hot_cells, warp_threads);
    id_index* ranks = counts + round_up(starts + tiles, warp_threads);
    grouped_ = {routing.links.as<id_index>(), ranks, ranks + ids_, counts, counts + starts};
    auto& gpu = Platform::kernels::of(*backend_);
    gpu.fill(as_bytes(scratch), 0, (counts + starts - scratch) * sizeof(id_index));
    for_each_item<Platform>(gpu, ids_, rank_ids_step<Platform>{grouped_});
    gpu.launch(gpu.grid_for(tiles * warp_threads),
               scan_tiles_kernel<Platform>{grouped_.starts, starts, grouped_ids::tile, grouped_.tile_starts});
    gpu.launch({1, warp_threads}, scan_tiles_kernel<Platform>{grouped_.tile_starts, tiles, tiles, nullptr});
    for_each_item<Platform>(gpu, ids_, order_ids_step{grouped_});
  }

  /// Adds to `sums`, which has a row for each of `keys`.
  void operator()(interval keys, sum_of<T>* sums) const {
    auto& gpu = Platform::kernels::of(*backend_);
    with_columns(gradients_.rows, gradients_.width, [&]<int N>(std::integral_constant<int, N>) {
      using kernel_type = sum_ids_kernel<Platform, T, N>;
      const int lane_bits = lane_bits_for(gradients_.width / N);
      gpu.launch(gpu.grid_for(ceil_div(ids_, ids_a_team) << lane_bits),
                 kernel_type{grouped_, hot_, gradients_, keys, sums, lane_bits});
    });
  }

 private:
  device_backend* backend_;
  index_t ids_;
  id_gradients<T> gradients_;
  grouped_ids grouped_{};
  hot_keys<Platform, sum_of<T>> hot_{};
};

}  // namespace meshax::detail
