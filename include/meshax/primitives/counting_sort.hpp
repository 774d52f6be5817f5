#pragma once

// Stable partitions and sorts on a GPU. A pass counts each tile's items by bin, scans the counts, and places the items.
// It makes no atomic in device memory, and its result does not depend on the order in which threads run. CUB's radix
// sort cannot leave items out, and every program that makes a lookup would have to parse it.

#include <bit>
#include <cstdint>

#include <meshax/primitives/grid_stride.hpp>
#include <meshax/primitives/scan.hpp>
#include <meshax/primitives/unroll.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

/// A block keeps this many counters in shared memory: one for each bin and each of its warps.
inline constexpr int most_bins = 8192;

/// The counts of one pass.
struct bin_counts {
  static constexpr int items_a_thread = 16;

  index_t items;
  int bins;
  id_index* cells = nullptr;   // for each bin, its items in each tile; after the scan, in the tiles before
  id_index* totals = nullptr;  // for each bin

  MESHAX_HOST_DEVICE int threads() const {
    return warp_threads * static_cast<int>(lesser(usual_block_threads / warp_threads, most_bins / bins));
  }
  MESHAX_HOST_DEVICE index_t tiles() const { return ceil_div(items, index_t{threads()} * items_a_thread); }
  index_t cell_count() const { return bins * tiles(); }
};

/// `bin_of.place(i, bin_of.fetch(i))` is an item's bin, or no_id if it is left out. Only `place` may store, so that
/// several items' loads are in flight together.
template <class Platform, class BinOf>
struct count_bins_kernel {
  bin_counts counts;
  BinOf bin_of;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    constexpr int in_flight = 8;
    const auto block = thread.block();
    auto* tally = thread.template shared<id_index>();
    for (int b = block.rank(); b < counts.bins; b += block.size()) tally[b] = 0;
    block.sync();
    const index_t first = index_t{thread.block_index()} * block.size() * bin_counts::items_a_thread + block.rank();
    MESHAX_DETAIL_ROLLED
    for (int done = 0; done < bin_counts::items_a_thread; done += in_flight) {
      const auto item = [&](int r) { return first + index_t{done + r} * block.size(); };
      decltype(bin_of.fetch(0)) fetched[in_flight] = {};
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        if (item(r) < counts.items) fetched[r] = bin_of.fetch(item(r));
      }
      MESHAX_DETAIL_UNROLLED
      for (int r = 0; r < in_flight; ++r) {
        const id_index bin = item(r) < counts.items ? bin_of.place(item(r), fetched[r]) : no_id;
        if (bin != no_id) Platform::kernels::add_in_block(tally[bin], id_index{1});
      }
    }
    block.sync();
    for (int b = block.rank(); b < counts.bins; b += block.size())
      counts.cells[index_t{b} * thread.block_count() + thread.block_index()] = tally[b];
  }
};

/// Fills `counts.cells` and `counts.totals`. There is at least one item.
template <class Platform, class BinOf>
void count_bins(device_backend& backend, const bin_counts& counts, const BinOf& bin_of) {
  auto& gpu = Platform::kernels::of(backend);
  gpu.launch({static_cast<int>(counts.tiles()), counts.threads(), counts.bins * sizeof(id_index)},
             count_bins_kernel<Platform, BinOf>{counts, bin_of});
  gpu.launch(gpu.grid_for(index_t{counts.bins} * warp_threads),
             scan_tiles_kernel<Platform>{counts.cells, counts.cell_count(), counts.tiles(), counts.totals});
}

/// An item whose key has this bit, as no_id does, is left out.
inline constexpr id_index left_out = id_index{1} << 31;

/// Each item's key, and the bits of it that are its bin.
struct item_keys {
  const id_index* keys;
  const id_index* through = nullptr;  // if not null, `keys` are positions in this
  int shift = 0;
  id_index mask = no_id;

  MESHAX_HOST_DEVICE id_index fetch(index_t i) const { return through == nullptr ? keys[i] : through[keys[i]]; }
  MESHAX_HOST_DEVICE id_index bin(id_index key) const { return key >= left_out ? no_id : key >> shift & mask; }
  MESHAX_HOST_DEVICE id_index place(index_t /*i*/, id_index key) const { return bin(key); }
};

/// What a pass writes. Each may be null.
struct placed_items {
  id_index* keys = nullptr;
  id_index* items = nullptr;
  id_index* places = nullptr;  // where each item went, at its old position; it may be the array of their keys
};

template <class Platform>
struct place_items_kernel {
  static constexpr int rounds = bin_counts::items_a_thread;

  bin_counts counts;
  int bin_bits;
  item_keys from;
  const id_index* items;  // null if each is its position
  placed_items to;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto block = thread.block();
    const auto warp = thread.warp();
    auto* counters = thread.template shared<id_index>();
    id_index* mine = counters + block.rank() / warp_threads * counts.bins;
    for (int b = warp.rank(); b < counts.bins; b += warp_threads) mine[b] = 0;
    warp.sync();

    const index_t first = (thread.rank() - warp.rank()) * rounds + warp.rank();
    id_index keys[rounds];
    id_index ranks[rounds];  // among the warp's items in the same bin
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < rounds; ++r) {
      const index_t i = first + index_t{r} * warp_threads;
      keys[r] = i < counts.items ? from.fetch(i) : no_id;
    }
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < rounds; ++r) {
      const id_index bin = from.bin(keys[r]);
      const auto [before, all] = Platform::kernels::lanes_alike(bin, bin_bits, bin != no_id);
      ranks[r] = bin == no_id ? 0 : mine[bin] + before;
      warp.sync();
      if (bin != no_id && before + 1 == all) mine[bin] = ranks[r] + 1;
      warp.sync();
    }
    id_index carried[rounds];
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < rounds; ++r) {
      const index_t i = first + index_t{r} * warp_threads;
      carried[r] = items == nullptr || keys[r] >= left_out ? static_cast<id_index>(i) : items[i];
    }
    find_starts(thread, counters);
    MESHAX_DETAIL_UNROLLED
    for (int r = 0; r < rounds; ++r) {
      if (keys[r] >= left_out) continue;
      const id_index place = mine[from.bin(keys[r])] + ranks[r];
      if (to.keys != nullptr) to.keys[place] = keys[r];
      if (to.items != nullptr) to.items[place] = carried[r];
      if (to.places != nullptr) to.places[first + index_t{r} * warp_threads] = place;
    }
  }

  /// Turns each warp's count for each bin into the place of its first such item.
  template <class Thread>
  MESHAX_DEVICE void find_starts(Thread thread, id_index* counters) const {
    const auto block = thread.block();
    const int share = (counts.bins + block.size() - 1) / block.size();
    const int first = block.rank() * share;
    const auto stop = static_cast<int>(lesser(first + share, counts.bins));
    id_index own = 0;
    for (int b = first; b < stop; ++b) own += counts.totals[b];
    id_index start = sum_before_thread<Platform>(block, own);
    for (int b = first; b < stop; ++b) {
      id_index place = start + counts.cells[index_t{b} * thread.block_count() + thread.block_index()];
      for (int w = 0; w < block.size() / warp_threads; ++w) {
        const id_index count = counters[w * counts.bins + b];
        counters[w * counts.bins + b] = place;
        place += count;
      }
      start += counts.totals[b];
    }
    block.sync();
  }
};

/// Follows count_bins, whose bins `from` must give again.
template <class Platform>
void place_items(device_backend& backend, const bin_counts& counts, const item_keys& from, const id_index* items,
                 const placed_items& to) {
  const auto bin_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(counts.bins - 1)));
  const std::size_t counters = std::size_t{1} * counts.bins * counts.threads() / warp_threads;
  Platform::kernels::of(backend).launch(
      {static_cast<int>(counts.tiles()), counts.threads(), counters * sizeof(id_index)},
      place_items_kernel<Platform>{counts, bin_bits, from, items, to});
}

/// Items in the order of their keys, and then of their positions.
struct sorted_items {
  const id_index* keys = nullptr;
  const id_index* items = nullptr;
  index_t count = 0;
};

/// The keys are below `bound`. The result lies in `scratch`.
template <class Platform>
sorted_items sort_items(buffer& scratch, item_keys from, index_t count, index_t bound) {
  if (count == 0) return {};
  constexpr int most_digit_bits = 10;
  const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(greater(1, bound - 1))));
  const auto passes = static_cast<int>(ceil_div(bits, most_digit_bits));
  const auto digit_bits = static_cast<int>(ceil_div(bits, passes));
  // Sized for any bound, so that a batch with fewer repeats allocates nothing.
  const bin_counts widest{count, 1 << most_digit_bits};
  auto* lists = scratch.reserve<id_index>(4 * count + widest.bins + widest.cell_count());
  const bin_counts counts{count, 1 << digit_bits, lists + 4 * count + widest.bins, lists + 4 * count};
  const id_index* items = nullptr;
  for (int pass = 0; pass < passes; ++pass) {
    from.shift = pass * digit_bits;
    from.mask = static_cast<id_index>(counts.bins - 1);
    id_index* out = lists + 2 * count * (pass % 2);
    count_bins<Platform>(*scratch.backend(), counts, from);
    place_items<Platform>(*scratch.backend(), counts, from, items, {out, out + count});
    from = {out};
    items = out + count;
  }
  return {from.keys, items, count};
}

}  // namespace meshax::detail
