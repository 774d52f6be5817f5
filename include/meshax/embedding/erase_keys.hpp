#pragma once

#include <meshax/embedding/table_steps.hpp>
#include <meshax/primitives/move_rows.hpp>
#include <meshax/primitives/read_back.hpp>

namespace meshax::detail {

/// Takes located keys out of the index, and lists each one's entry once.
template <class Platform, class Key>
struct unlink_step {
  table_arrays<Key> table;
  key_batch<Key> batch;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    using atomics = step_atomics<Platform>;
    const id_index entry = batch.entries[i];
    if (entry == no_id) return;
    for (index_t slot = table.home(batch.keys[i]);; slot = table.after(slot)) {
      const id_index held = atomics::compare_exchange(table.slots[slot].entry, entry, erased_entry);
      if (held == entry) batch.listed[atomics::increment(batch.counters->listed)] = entry;
      if (held == entry || held == no_id) return;
    }
  }
};

/// After an erasure, as many entries live on past the new size as there are holes below it.
struct compaction {
  const id_index* erased;
  id_index size;
  id_index* holes;
  id_index* movers;
  id_index* mover_slots;
  table_counters* counters;
};

template <class Platform, class Key>
struct pair_holes_step {
  table_arrays<Key> table;
  compaction plan;

  MESHAX_HOST_DEVICE void operator()(index_t j) const {
    using atomics = step_atomics<Platform>;
    if (j == 0) plan.counters->size = plan.size;
    if (plan.erased[j] < plan.size) plan.holes[atomics::increment(plan.counters->holes)] = plan.erased[j];
    const auto [slot, entry] = table.probe(table.keys[plan.size + j]);
    if (entry == no_id) return;
    const id_index place = atomics::increment(plan.counters->movers);
    plan.movers[place] = entry;
    plan.mover_slots[place] = static_cast<id_index>(slot);
  }
};

template <class Key>
struct fill_holes_step {
  table_arrays<Key> table;
  compaction plan;

  MESHAX_HOST_DEVICE void operator()(index_t j) const {
    const id_index from = plan.movers[j];
    const id_index to = plan.holes[j];
    table.keys[to] = table.keys[from];
    if (table.last_use != nullptr) table.last_use[to] = table.last_use[from];
    table.slots[plan.mover_slots[j]].entry = to;
  }
};

/// Removes keys from a table of `size` entries, moves its last entries into the holes, and lowers `counters->size`.
/// Returns how many it removed. It has scratch and counters of its own, because it also runs within an insertion.
/// Blocks.
template <class Platform, class Key>
index_t erase_keys(device_context& device, const table_arrays<Key>& table, index_t size, table_counters* counters,
                   const Key* keys, index_t count) {
  device_backend& backend = *device.backend();
  const buffer scratch(device.backend(), 4 * count * sizeof(id_index));
  const buffer tally(device.backend(), sizeof(table_counters));
  backend.fill(tally.data(), 0, tally.bytes());
  auto* counted = tally.as<table_counters>();
  auto* lists = scratch.as<id_index>();
  const key_batch<Key> batch{keys, lists, lists + count, nullptr, 0, counted};
  for_each_item<Platform>(backend, count, locate_step<Key>{table, keys, batch.entries});
  for_each_item<Platform>(backend, count, unlink_step<Platform, Key>{table, batch});
  const index_t erased = read_back<Platform>(device, &counted->listed);
  if (erased == 0) return 0;

  const compaction plan{batch.listed, static_cast<id_index>(size - erased), lists, lists + 2 * count, lists + 3 * count,
                        counted};
  for_each_item<Platform>(backend, erased, pair_holes_step<Platform, Key>{table, plan});
  const index_t moved = read_back<Platform>(device, &counted->movers);
  move_rows<Platform>(backend, {{table.records, table.record_bytes, plan.holes},
                                {table.records, table.record_bytes, plan.movers},
                                moved,
                                table.record_bytes});
  for_each_item<Platform>(backend, moved, fill_holes_step<Key>{table, plan});
  backend.copy_bytes(as_bytes(&counters->size), as_bytes(&counted->size), sizeof(id_index));
  return erased;
}

}  // namespace meshax::detail
