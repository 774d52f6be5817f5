#pragma once

// De-duplication and partitioning on a GPU, in three kernels and with no host in between.

#include <meshax/core/group.hpp>
#include <meshax/lookup/ring_state.hpp>
#include <meshax/primitives/claim_key.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/primitives/group_reduce.hpp>
#include <meshax/primitives/scan.hpp>

namespace meshax::detail {

/// The claim kernel counts keys for each device in shared memory.
inline constexpr int most_ring_gpus = 8192;

template <class Key>
struct partition_arrays {
  const Key* ids;
  index_t count;
  int devices;
  id_index* table;  // null without de-duplication
  int bits;
  id_index* links;      // each id's representative: the id that claimed its key. At the end, its key's position.
  id_index* owners;     // of representatives
  id_index* places;     // of representatives, among their owner's keys
  id_index* counts;     // keys for each device; after the header kernel, where they start
  id_index* misplaced;  // zero, or one more than an id whose owner is out of range
  Key* keys;
};

/// Picks one id for each key, and numbers those within their owner. A block makes one global atomic for each owner.
template <class Platform, class Key, class Partitioner>
struct claim_keys_kernel {
  partition_arrays<Key> a;
  int me;
  Partitioner partitioner;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto block = thread.block();
    auto* tally = thread.template shared<id_index>();
    for (index_t first = thread.rank() - block.rank(); first < a.count; first += thread.size()) {
      for (int d = block.rank(); d < a.devices; d += block.size()) tally[d] = 0;
      block.sync();
      const index_t i = first + block.rank();
      id_index owner = no_id;
      id_index place = 0;
      if (i < a.count && claim(static_cast<id_index>(i))) {
        owner = owner_of(static_cast<id_index>(i));
        place = Platform::kernels::add_in_block(tally[owner], id_index{1});
      }
      block.sync();
      for (int d = block.rank(); d < a.devices; d += block.size()) {
        if (tally[d] != 0) tally[d] = Platform::kernels::add(a.counts[d], tally[d]);
      }
      block.sync();
      if (owner != no_id) {
        a.owners[i] = owner;
        a.places[i] = tally[owner] + place;
      }
      block.sync();
    }
  }

  MESHAX_DEVICE bool claim(id_index i) const {
    const id_index representative = a.table == nullptr ? i : claim_key<Platform>(a.table, a.bits, a.ids, i).holder;
    a.links[i] = representative;
    return representative == i;
  }

  MESHAX_DEVICE id_index owner_of(id_index i) const {
    const auto owner = static_cast<index_t>(partitioner(a.ids[i], a.devices));
    if (owner >= 0 && owner < a.devices) return static_cast<id_index>(owner);
    Platform::kernels::compare_exchange(*a.misplaced, id_index{0}, i + 1);
    return static_cast<id_index>(me);
  }
};

/// One warp writes the outgoing headers and turns the counts into starts.
template <class Platform, class Key, class Partitioner>
struct write_headers_kernel {
  partition_arrays<Key> a;
  int me;
  count_header common;
  count_header* headers;
  Partitioner partitioner;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto warp = thread.warp();
    count_header header = common;
    if (*a.misplaced != 0) {
      const Key key = a.ids[*a.misplaced - 1];
      header.misplaced = 1;
      header.key = static_cast<index_t>(key);
      header.owner = static_cast<index_t>(partitioner(key, a.devices));
    }
    for (int d = warp.rank(); d < a.devices; d += warp.size()) {
      if (d != me) header.largest = greater(header.largest, a.counts[d]);
    }
    header.largest = meshax::pmax(warp, header.largest);
    scan_in_warp<Platform>(a.counts, a.devices, [&](index_t d, id_index count) {
      header.count = count;
      headers[d] = header;
    });
  }
};

template <class Key>
struct place_key_step {
  partition_arrays<Key> a;

  MESHAX_DEVICE void operator()(index_t i) const {
    const id_index representative = a.links[i];
    const id_index position = a.counts[a.owners[representative]] + a.places[representative];
    if (representative == i) a.keys[position] = a.ids[i];
    a.links[i] = position;
  }
};

/// Fills the routing's buffers and the ring's outgoing headers.
template <class Platform, class Key, class Partitioner>
void partition_in_kernels(ring_state& ring, routing_state& routing, const Key* ids, const Partitioner& partitioner,
                          const count_header& common) {
  auto& gpu = Platform::kernels::of(*ring.device->backend());
  const index_t count = routing.ids;
  const int n = ring.group.size();
  require(n <= most_ring_gpus, "ring_lookup: a ring of ", n, " GPUs is over the limit of ", most_ring_gpus);
  const int bits = table_bits(count);
  id_index* table = nullptr;
  if (ring.options.deduplicate) {
    table = ring.table.reserve<id_index>(index_t{1} << bits);
    gpu.fill(as_bytes(table), 0xff, sizeof(id_index) << bits);
  }
  auto* owners = ring.scratch.reserve<id_index>(2 * count + n + 1);
  id_index* counts = owners + 2 * count;
  gpu.fill(as_bytes(counts), 0, (n + 1) * sizeof(id_index));
  const partition_arrays<Key> arrays{ids,
                                     count,
                                     n,
                                     table,
                                     bits,
                                     routing.links.reserve<id_index>(count),
                                     owners,
                                     owners + count,
                                     counts,
                                     counts + n,
                                     routing.keys.reserve<Key>(count)};

  launch_shape grid = gpu.grid_for(count);
  grid.shared_bytes = n * sizeof(id_index);
  if (count > 0) gpu.launch(grid, claim_keys_kernel<Platform, Key, Partitioner>{arrays, ring.group.me, partitioner});
  gpu.launch({1, warp_threads}, write_headers_kernel<Platform, Key, Partitioner>{arrays, ring.group.me, common,
                                                                                 ring.counts.outgoing(), partitioner});
  for_each_item<Platform>(gpu, count, place_key_step<Key>{arrays});
}

}  // namespace meshax::detail
