#pragma once

// De-duplication and partitioning on a GPU, in three kernels and with no host in between.

#include <meshax/core/group.hpp>
#include <meshax/lookup/routing.hpp>
#include <meshax/primitives/claim_key.hpp>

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
template <class Kernels, class Key, class Partitioner>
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
        place = Kernels::add_in_block(tally[owner], id_index{1});
      }
      block.sync();
      for (int d = block.rank(); d < a.devices; d += block.size()) {
        if (tally[d] != 0) tally[d] = Kernels::add(a.counts[d], tally[d]);
      }
      block.sync();
      if (owner != no_id) {
        a.owners[i] = owner;
        a.places[i] = tally[owner] + place;
      }
      block.sync();
    }
  }

  /// Slots hold ids rather than keys, so no key value has to stand for "free".
  MESHAX_DEVICE bool claim(id_index i) const {
    id_index representative = i;
    if (a.table != nullptr) {
      const Key key = a.ids[i];
      const auto mask = static_cast<id_index>((std::uint64_t{1} << a.bits) - 1);
      for (id_index slot = table_slot(key, a.bits);; slot = (slot + 1) & mask) {
        // Reading first spares a hot key's slot all but a few atomic writes.
        id_index holder = Kernels::load(a.table[slot]);
        if (holder == no_id) holder = Kernels::compare_exchange(a.table[slot], no_id, i);
        if (holder == no_id) break;
        if (a.ids[holder] == key) {
          representative = holder;
          break;
        }
      }
    }
    a.links[i] = representative;
    return representative == i;
  }

  MESHAX_DEVICE id_index owner_of(id_index i) const {
    const auto owner = static_cast<index_t>(partitioner(a.ids[i], a.devices));
    if (owner >= 0 && owner < a.devices) return static_cast<id_index>(owner);
    Kernels::compare_exchange(*a.misplaced, id_index{0}, i + 1);
    return static_cast<id_index>(me);
  }
};

/// One warp writes the outgoing headers and turns the counts into starts.
template <class Key, class Partitioner>
struct write_headers_kernel {
  partition_arrays<Key> a;
  int me;
  std::uint64_t arguments;
  route_header* headers;
  Partitioner partitioner;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto warp = thread.warp();
    route_header header{0, 0, arguments, 0, 0, 0};
    if (*a.misplaced != 0) {
      const Key key = a.ids[*a.misplaced - 1];
      header = {0, 0, arguments, 1, static_cast<index_t>(key), static_cast<index_t>(partitioner(key, a.devices))};
    }
    for (int d = warp.rank(); d < a.devices; d += warp.size()) {
      if (d != me) header.largest = greater(header.largest, a.counts[d]);
    }
    for (int mask = 1; mask < warp.size(); mask *= 2)
      header.largest = greater(header.largest, warp.shuffle_xor(header.largest, mask));

    id_index before = 0;
    for (int first = 0; first < a.devices; first += warp.size()) {
      const int d = first + warp.rank();
      const id_index count = d < a.devices ? a.counts[d] : 0;
      id_index through = count;
      for (int reach = 1; reach < warp.size(); reach *= 2) {
        const id_index earlier = warp.shuffle(through, warp.rank() >= reach ? warp.rank() - reach : 0);
        if (warp.rank() >= reach) through += earlier;
      }
      if (d < a.devices) {
        header.count = count;
        headers[d] = header;
        a.counts[d] = before + through - count;
      }
      before += warp.shuffle(through, warp.size() - 1);
    }
  }
};

template <class Key>
struct place_keys_kernel {
  partition_arrays<Key> a;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    for (index_t i = thread.rank(); i < a.count; i += thread.size()) {
      const id_index representative = a.links[i];
      const id_index position = a.counts[a.owners[representative]] + a.places[representative];
      if (representative == i) a.keys[position] = a.ids[i];
      a.links[i] = position;
    }
  }
};

/// Fills the routing's buffers and the ring's outgoing headers.
template <class Kernels, class Key, class Partitioner>
void partition_in_kernels(ring_state& ring, routing_state& routing, const Key* ids, const Partitioner& partitioner) {
  auto& gpu = Kernels::of(*ring.device->backend());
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
  if (count > 0) gpu.launch(grid, claim_keys_kernel<Kernels, Key, Partitioner>{arrays, ring.group.me, partitioner});
  gpu.launch({1, warp_threads}, write_headers_kernel<Key, Partitioner>{arrays, ring.group.me, ring.arguments,
                                                                       ring.headers.as<route_header>(), partitioner});
  if (count > 0) gpu.launch(gpu.grid_for(count), place_keys_kernel<Key>{arrays});
}

}  // namespace meshax::detail
