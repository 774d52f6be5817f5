#pragma once

// On a GPU, sums the rows that share a key, once they are sorted by key. Each team of lanes takes a tile of them, so a
// hot key is shared out. A key that spans tiles leaves a partial row in each, which a second kernel adds up. Nothing is
// atomic, so the bits repeat.
//
// An *outlet* takes each finished sum. It has `locate(key)`, `fetch<N>(place, j)` and `put(key, place, j, fetched,
// sum)`, so that what it needs from memory travels along with the rows. One for rows of several widths also has
// `columns_due(key)`, which is zero unless this launch is to finish the key.

#include <meshax/core/layout.hpp>
#include <meshax/lookup/gpu/summed_tiles.hpp>
#include <meshax/lookup/id_gradients.hpp>
#include <meshax/primitives/columns.hpp>

namespace meshax::detail {

template <class Gradients, int N, class Outlet>
struct sum_tiles_kernel {
  using T = typename Gradients::value_type;
  using sum = sum_of<T>;
  static constexpr int in_flight = 4;
  static constexpr int hot_in_flight = 8;

  summed_tiles<sum> tiles;
  Gradients from;
  Outlet outlet;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t lanes = index_t{1} << tiles.lane_bits;
    for (index_t t = thread.rank() >> tiles.lane_bits; t < tiles.count(); t += thread.size() >> tiles.lane_bits)
      sum_tile(t, tiles.width, thread.rank() & (lanes - 1), lanes);
  }

  MESHAX_DEVICE void sum_tile(index_t t, index_t width, index_t lane, index_t lanes) const {
    const id_index began = tiles.shared_key(t);
    const id_index goes_on = tiles.shared_key(t + 1);
    const interval span{tiles.start(t, began), tiles.start(t + 1, goes_on)};
    if (span.size() == 0 || !tiles.due.has(tiles.sorted.keys[span.start], tiles.sorted.keys[span.stop - 1])) return;
    const bool is_one_key = began != no_id && began == goes_on;
    for (index_t j = lane * N; j < width; j += lanes * N)
      is_one_key ? sum_one_key(t, j) : sum_columns(t, span, j, began, goes_on);
  }

  /// A tile within a hot key has nothing to fetch from the outlet, and so has the registers for twice the rows.
  MESHAX_DEVICE void sum_one_key(index_t t, index_t j) const {
    const id_index* tile_items = tiles.sorted.items + t * tiles.tile;
    columns<sum, N> total{};
    MESHAX_DETAIL_ROLLED
    for (int done = 0; done < tiles.tile; done += hot_in_flight) {
      id_index items[hot_in_flight];
      id_index rows[hot_in_flight];
      columns<T, N> values[hot_in_flight];
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < hot_in_flight; ++r) items[r] = tile_items[done + r];
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < hot_in_flight; ++r) rows[r] = from.row_number(items[r]);
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < hot_in_flight; ++r) values[r] = load(rows[r], j);
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < hot_in_flight; ++r) add(factor(items[r], rows[r]), values[r], total);
    }
    total.store(tiles.partial(t, false) + j);
  }

  MESHAX_DEVICE columns<T, N> load(id_index row, index_t j) const {
    return row == no_id ? columns<T, N>{} : from.template load<N>(row, j);
  }
  MESHAX_DEVICE sum factor(id_index item, id_index row) const { return row == no_id ? sum{0} : from.factor(item); }
  MESHAX_DEVICE void add(sum by, const columns<T, N>& values, columns<sum, N>& total) const {
    for (int c = 0; c < N; ++c) total.at[c] += by * clipped(static_cast<sum>(values.at[c]), from.limit);
  }

  MESHAX_DEVICE void sum_columns(index_t t, interval span, index_t j, id_index began, id_index goes_on) const {
    const id_index* tile_keys = tiles.sorted.keys + span.start;
    const id_index* tile_items = tiles.sorted.items + span.start;
    const auto length = static_cast<int>(span.size());
    columns<sum, N> total{};
    MESHAX_DETAIL_ROLLED
    for (int done = 0; done < length; done += in_flight) {
      id_index keys[in_flight + 1];
      id_index items[in_flight];
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r <= in_flight; ++r) {
        keys[r] = done + r < length ? tile_keys[done + r] : no_id;
        if (r < in_flight) items[r] = done + r < length ? tile_items[done + r] : no_id;
      }
      id_index rows[in_flight];
      id_index places[in_flight];  // in the outlet, where a key ends that lies wholly in this tile
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        rows[r] = items[r] == no_id ? no_id : from.row_number(items[r]);
        places[r] = keys[r] != keys[r + 1] && keys[r] != began && keys[r] != goes_on ? outlet.locate(keys[r]) : no_id;
      }
      sum factors[in_flight];
      columns<T, N> values[in_flight];
      decltype(outlet.template fetch<N>(0, 0)) fetched[in_flight] = {};
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        values[r] = load(rows[r], j);
        if (places[r] != no_id) fetched[r] = outlet.template fetch<N>(places[r], j);
      }
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) factors[r] = factor(items[r], rows[r]);
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        add(factors[r], values[r], total);
        if (keys[r] == keys[r + 1]) continue;
        if (places[r] != no_id) {
          outlet.put(keys[r], places[r], j, fetched[r], total);
        } else {
          total.store(tiles.partial(t, keys[r] != began) + j);
        }
        total = {};
      }
    }
  }
};

/// A team adds up the partial rows of a key. A whole block takes a key that covers a `stretch`, from one multiple of it
/// to the next.
template <class Sum, int N, class Outlet>
struct sum_partials_kernel {
  using part = columns<Sum, N>;
  static constexpr index_t tile = summed_tiles<Sum>::tile;
  static constexpr index_t stretch = 16 * tile;
  static constexpr int in_flight = 8;

  summed_tiles<Sum> tiles;
  Outlet outlet;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const id_index* keys = tiles.sorted.keys;
    const index_t lanes = index_t{1} << tiles.lane_bits;
    for (index_t at = thread.block_index() * stretch; at < tiles.sorted.count; at += thread.block_count() * stretch) {
      const id_index key = keys[at];
      if (!tiles.has_at(at + stretch, key) || tiles.has_at(at - stretch, key)) continue;
      if (const index_t width = columns_due(key); width != 0) sum_in_block(thread, key, at, width);
    }
    for (index_t t = thread.rank() >> tiles.lane_bits; t + 1 < tiles.count(); t += thread.size() >> tiles.lane_bits) {
      const id_index key = tiles.shared_key(t + 1);
      if (key == no_id || tiles.has_at(t * tile - 1, key)) continue;
      const index_t width = columns_due(key);
      if (width == 0) continue;
      index_t at = (t * tile + stretch - 1) / stretch * stretch;
      if (!tiles.has_at(at, key)) at += stretch;
      if (tiles.has_at(at + stretch, key)) continue;
      const interval span{t, tile_after(key, t + 2, lesser(tiles.count(), t + 2 * stretch / tile + 1))};
      for (index_t j = (thread.rank() & (lanes - 1)) * N; j < width; j += lanes * N)
        put(key, j, sum_of_share(span, 0, 1, j));
    }
  }

  MESHAX_DEVICE index_t columns_due(id_index key) const {
    if constexpr (requires { outlet.columns_due(key); }) {
      return outlet.columns_due(key);
    } else {
      return tiles.due.has(key, key) ? tiles.width : 0;
    }
  }

  template <class Thread>
  MESHAX_DEVICE void sum_in_block(Thread thread, id_index key, index_t at, index_t width) const {
    const auto block = thread.block();
    auto* shares = thread.template shared<part>();
    const int lanes = 1 << tiles.lane_bits;
    const int teams = block.size() >> tiles.lane_bits;
    const auto ends_in_key = [&](index_t t) { return tiles.sorted.keys[(t + 1) * tile - 1] == key; };
    const interval span{first_where(greater(0, at - stretch) / tile, at / tile, ends_in_key),
                        tile_after(key, (at + stretch) / tile + 1, tiles.count())};
    for (index_t first = 0; first < width; first += index_t{lanes} * N) {
      const index_t j = first + index_t{block.rank() & (lanes - 1)} * N;
      if (j < width) shares[block.rank()] = sum_of_share(span, block.rank() >> tiles.lane_bits, teams, j);
      block.sync();
      if (j < width && block.rank() < lanes) {
        part total{};
        part rest{};
        for (int team = 0; team < lesser(teams, span.size()); ++team)
          add(shares[team * lanes + block.rank()], rest, total);
        put(key, j, total);
      }
      block.sync();
    }
  }

  /// The first tile from `first` to `last` that starts with a later key.
  MESHAX_DEVICE index_t tile_after(id_index key, index_t first, index_t last) const {
    return first_where(first, last, [&](index_t t) { return tiles.sorted.keys[t * tile] != key; });
  }

  /// Of every `teams`-th tile of the span.
  MESHAX_DEVICE part sum_of_share(interval span, int team, index_t teams, index_t j) const {
    part total{};
    part rest{};
    MESHAX_DETAIL_ROLLED
    for (index_t first = span.start + team; first < span.stop; first += in_flight * teams) {
      part terms[in_flight];
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        const index_t t = first + r * teams;
        terms[r] = t < span.stop ? part::load(tiles.partial(t, t == span.start) + j) : part{};
      }
      MESHAX_DETAIL_UNROLLED
      for (int r = 1; r < in_flight; ++r) {
        for (int c = 0; c < N; ++c) terms[0].at[c] += terms[r].at[c];
      }
      add(terms[0], rest, total);
    }
    return total;
  }

  MESHAX_DEVICE static void add(const part term, part& rest, part& total) {
    for (int c = 0; c < N; ++c) carry(rest.at[c] += term.at[c], total.at[c]);
  }

  MESHAX_DEVICE void put(id_index key, index_t j, const part& total) const {
    const id_index place = outlet.locate(key);
    outlet.put(key, place, j, outlet.template fetch<N>(place, j), total);
  }
};

/// Smaller blocks fit more warps of sum_tiles_kernel's many registers on a multiprocessor.
inline constexpr int tile_block_threads = usual_block_threads / 2;

template <class Sum, int N>
summed_tiles<Sum> tiles_of(const sorted_items& sorted, index_t width, buffer& partials, const due_keys& due) {
  summed_tiles<Sum> tiles{sorted, width, nullptr, due, lane_bits_for(width / N)};
  tiles.partials = partials.reserve<Sum>(2 * tiles.count() * width);
  return tiles;
}

template <int N, class Gpu, class Sum, class Outlet>
void sum_partials(Gpu& gpu, const summed_tiles<Sum>& tiles, const Outlet& outlet) {
  if (tiles.count() <= 1) return;
  launch_shape grid = gpu.grid_for(tiles.count() << tiles.lane_bits);
  grid.shared_bytes = grid.threads * sizeof(columns<Sum, N>);
  gpu.launch(grid, sum_partials_kernel<Sum, N, Outlet>{tiles, outlet});
}

/// Gives the outlet the sum of each key that is due. Later launches need the `partials` that earlier ones leave.
template <class Platform, class T, class Outlet>
void sum_by_key(const sorted_items& sorted, const id_gradients<T>& from, buffer& partials, const due_keys& due,
                const Outlet& outlet) {
  if (sorted.count == 0) return;
  auto& gpu = Platform::kernels::of(*partials.backend());
  with_columns(from.rows, from.width | from.stride, [&]<int N>(std::integral_constant<int, N>) {
    const auto tiles = tiles_of<sum_of<T>, N>(sorted, from.width, partials, due);
    const launch_shape grid = gpu.grid_for(tiles.count() << tiles.lane_bits);
    gpu.launch({grid.blocks * grid.threads / tile_block_threads, tile_block_threads},
               sum_tiles_kernel<id_gradients<T>, N, Outlet>{tiles, from, outlet});
    sum_partials<N>(gpu, tiles, outlet);
  });
}

}  // namespace meshax::detail
