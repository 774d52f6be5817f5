#pragma once

// De-duplication and partitioning on a GPU, with no host in between. As on a CPU, each owner's keys keep the order in
// which they first appear, so a routing is the same in every run.

#include <meshax/core/group.hpp>
#include <meshax/lookup/partitioner.hpp>
#include <meshax/lookup/ring_state.hpp>
#include <meshax/lookup/table_room.hpp>
#include <meshax/primitives/first_keys.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/group_reduce.hpp>

namespace meshax::detail {

template <class Key>
struct partition_arrays {
  const Key* ids;
  int devices;
  int me;
  const id_index* claims;  // null without de-duplication
  // Each id's cell in `claims`. Then the owner of an id that is the first with its key, and last its position. Another
  // id has the first one, marked as left_out.
  id_index* marks;
  id_index* links;
  id_index* counts;  // keys for each device
  id_index* starts;
  id_index* misplaced;  // no_id, or the first id whose owner is out of range
  Key* keys;
};

template <class Platform, class Key, class Partitioner>
struct owner_of_firsts {
  partition_arrays<Key> a;
  Partitioner partitioner;

  struct claimed {
    id_index first;
    Key key;
  };

  /// The library's partitioners need not see the keys to know that.
  MESHAX_DEVICE bool keeps_all() const { return built_in_partitioner<Partitioner> && a.devices == 1; }

  MESHAX_DEVICE claimed fetch(index_t i) const {
    return {a.claims == nullptr ? static_cast<id_index>(i) : a.claims[a.marks[i]], keeps_all() ? Key{0} : a.ids[i]};
  }

  MESHAX_DEVICE id_index place(index_t i, claimed id) const {
    if (id.first != i) {
      a.marks[i] = id.first | left_out;
      return no_id;
    }
    const auto owner = static_cast<index_t>(partitioner(id.key, a.devices));
    const bool in_range = owner >= 0 && owner < a.devices;
    if (!in_range) Platform::kernels::lower(*a.misplaced, id.first);
    return a.marks[i] = static_cast<id_index>(in_range ? owner : a.me);
  }
};

/// One warp writes the outgoing headers and the starts.
template <class Platform, class Key, class Partitioner>
struct write_headers_kernel {
  partition_arrays<Key> a;
  count_header common;
  count_header* headers;
  Partitioner partitioner;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto warp = thread.warp();
    count_header header = common;
    if (*a.misplaced != no_id) {
      const Key key = a.ids[*a.misplaced];
      header.misplaced = 1;
      header.key = static_cast<index_t>(key);
      header.owner = static_cast<index_t>(partitioner(key, a.devices));
    }
    for (int d = warp.rank(); d < a.devices; d += warp.size()) {
      a.starts[d] = a.counts[d];
      if (d != a.me) header.largest = greater(header.largest, a.counts[d]);
    }
    header.largest = meshax::pmax(warp, header.largest);
    header.room = room_after(header.room, a.counts[a.me]);
    scan_in_warp<Platform>(a.starts, a.devices, [&](index_t d, id_index count) {
      header.count = count;
      headers[d] = header;
    });
  }
};

template <class Key>
struct place_key_step {
  partition_arrays<Key> a;

  MESHAX_DEVICE void operator()(index_t i) const {
    const id_index mark = a.marks[i];
    if (mark < left_out) a.keys[mark] = a.ids[i];
    a.links[i] = mark < left_out ? mark : a.marks[mark - left_out];
  }
};

/// Fills the routing's buffers and the ring's outgoing headers.
template <class Platform, class Key, class Partitioner>
void partition_in_kernels(ring_state& ring, routing_state& routing, const Key* ids, const Partitioner& partitioner,
                          const count_header& common) {
  auto& gpu = Platform::kernels::of(*ring.device->backend());
  const index_t count = routing.ids;
  const int n = ring.group.size();
  require(n <= most_bins, "ring_lookup: a ring of ", n, " GPUs is over the limit of ", most_bins);
  // One fill clears the claims and the cell after them.
  const index_t cells = ring.options.deduplicate ? claim_cells(count) : 0;
  auto* claims = ring.table.reserve<id_index>(cells + 1);
  gpu.fill(as_bytes(claims), 0xff, (cells + 1) * sizeof(id_index));
  bin_counts counts{count, n};
  auto* marks = ring.scratch.reserve<id_index>(count + n + counts.cell_count());
  counts.totals = marks + count;
  counts.cells = counts.totals + n;
  const partition_arrays<Key> arrays{.ids = ids,
                                     .devices = n,
                                     .me = ring.group.me,
                                     .claims = ring.options.deduplicate ? claims : nullptr,
                                     .marks = marks,
                                     .links = routing.links.reserve<id_index>(count),
                                     .counts = counts.totals,
                                     .starts = routing.starts.reserve<id_index>(n),
                                     .misplaced = claims + cells,
                                     .keys = routing.keys.reserve<Key>(count)};
  if (count == 0) {
    gpu.fill(as_bytes(counts.totals), 0, n * sizeof(id_index));
  } else {
    if (ring.options.deduplicate) claim_firsts<Platform>(gpu, ids, count, {claims, marks});
    count_bins<Platform>(gpu, counts, owner_of_firsts<Platform, Key, Partitioner>{arrays, partitioner});
    place_items<Platform>(gpu, counts, {marks}, nullptr, {.places = marks});
    for_each_item<Platform>(gpu, count, place_key_step<Key>{arrays});
  }
  gpu.launch({1, warp_threads},
             write_headers_kernel<Platform, Key, Partitioner>{arrays, common, ring.counts.outgoing(), partitioner});
}

}  // namespace meshax::detail
