#pragma once

// On a GPU, finds the first position of each key in a list, whatever the order in which threads run.

#include <meshax/primitives/claim_key.hpp>
#include <meshax/primitives/counting_sort.hpp>

namespace meshax::detail {

/// The key at position i comes first at `claims[cells[i]]`.
struct first_positions {
  id_index* claims;
  id_index* cells;  // no_id at a position that was skipped

  MESHAX_HOST_DEVICE bool is_first(index_t i) const { return cells[i] != no_id && claims[cells[i]] == i; }
  item_keys as_keys() const { return {cells, claims}; }
};

/// A block finds its own repeats in shared memory, so a hot key's cell takes at most two atomics from each.
template <class Platform, class Key>
struct claim_firsts_kernel {
  static constexpr int rounds = 4;
  static constexpr index_t tile = index_t{rounds} * usual_block_threads;
  static constexpr index_t own_cells = 2 * tile;

  const Key* keys;
  index_t count;
  const id_index* known;  // if not null, only the positions where this is no_id take part
  first_positions firsts;
  index_t cell_count;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto block = thread.block();
    auto* own_claims = thread.template shared<id_index>();
    id_index* found = own_claims + own_cells;
    for (int c = block.rank(); c < own_cells; c += usual_block_threads) own_claims[c] = no_id;
    block.sync();
    const auto position = [&](int r) { return thread.block_index() * tile + index_t{r} * block.size() + block.rank(); };
    id_index own[rounds];
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < rounds; ++r) {
      const index_t i = position(r);
      own[r] = i < count && (known == nullptr || known[i] == no_id) ? claim(own_claims, own_cells, i) : no_id;
    }
    block.sync();
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < rounds; ++r) {
      if (own[r] != no_id && own_claims[own[r]] == position(r))
        found[own[r]] = claim(firsts.claims, cell_count, position(r));
    }
    block.sync();
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < rounds; ++r) {
      if (position(r) < count) firsts.cells[position(r)] = own[r] == no_id ? no_id : found[own[r]];
    }
  }

  /// Returns the key's cell, which ends with the least position that claims it.
  MESHAX_DEVICE id_index claim(id_index* claims, index_t cells, index_t i) const {
    const key_claim held = claim_key<Platform>(claims, cells, keys, static_cast<id_index>(i));
    if (held.holder > i) Platform::kernels::lower(*held.cell, static_cast<id_index>(i));
    return static_cast<id_index>(held.cell - claims);
  }
};

/// `firsts.claims` has claim_cells(count) cells, which start as no_id. There is at least one key.
template <class Platform, class Key>
void claim_firsts(device_backend& backend, const Key* keys, index_t count, const first_positions& firsts,
                  const id_index* known = nullptr) {
  using body = claim_firsts_kernel<Platform, Key>;
  Platform::kernels::of(backend).launch(
      {static_cast<int>(ceil_div(count, body::tile)), usual_block_threads, 2 * body::own_cells * sizeof(id_index)},
      body{keys, count, known, firsts, claim_cells(count)});
}

/// Puts the first positions in bin 0, and notes that in `bins`.
struct bin_of_firsts {
  first_positions firsts;
  id_index* bins;

  MESHAX_DEVICE id_index fetch(index_t i) const { return firsts.is_first(i) ? 0 : no_id; }
  MESHAX_DEVICE id_index place(index_t i, id_index bin) const { return bins[i] = bin; }
};

/// The cells of scratch memory that list_firsts needs.
inline index_t listing_cells(index_t count) { return bin_counts{count, 1}.cell_count(); }

/// Counts the first positions into `total`. `numbers` gets their ranks, and no_id elsewhere; it may be `firsts.cells`.
/// `listed`, unless it is null, gets the positions in order.
template <class Platform>
void list_firsts(device_backend& backend, const first_positions& firsts, index_t count, id_index* scratch,
                 id_index* numbers, id_index* listed, id_index* total) {
  const bin_counts counts{count, 1, scratch, total};
  count_bins<Platform>(backend, counts, bin_of_firsts{firsts, numbers});
  place_items<Platform>(backend, counts, {numbers}, nullptr, {.items = listed, .places = numbers});
}

}  // namespace meshax::detail
