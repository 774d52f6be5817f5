#pragma once

// On a GPU, checks a batch and sorts its distinct keys into bins, with no host in between. The ids are first *moved*
// into the order of their tables, so that one stable partition by owner leaves the keys bin by bin.

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/primitives/first_keys.hpp>

namespace meshax::detail {

/// The first wrong offset, id and list, or no_id.
struct input_faults {
  id_index offset;
  id_index id;
  id_index bag;
};

template <class Key>
struct route_arrays {
  plan_arrays plan;
  jagged_input given;
  index_t samples;
  index_t ids;
  input_faults* faults;
  id_index* offsets;
  float* weights;
  float* scales;
  index_t* sequence_starts;
  index_t* moved_starts;  // of the features
  id_index* id_bags;
  id_index* links;  // each id's place after the move, and last its key's

  // By place after the move.
  tagged_key* tagged;
  id_index* skipped;  // no_id unless it is padding or wrong
  id_index* firsts;   // its cell among the claims, and then the first place with its key
  id_index* owners;   // of the first ones, and then their keys' places

  id_index* claims;
  id_index* owner_counts;
  Key* keys;
  id_index* key_bins;  // no_id past the last

  MESHAX_HOST_DEVICE index_t bags() const { return samples * plan.feature_count; }
  MESHAX_DEVICE bool is_sound() const { return faults->offset == no_id; }
  MESHAX_DEVICE index_t ids_of(index_t f) const {
    return is_sound() ? offsets[(f + 1) * samples] - offsets[f * samples] : 0;
  }

  /// The keys of replicated tables come after every position's.
  MESHAX_DEVICE id_index owner(const tagged_key& of) const {
    if (static_cast<index_t>(of.slot) >= plan.sharded) return static_cast<id_index>(plan.shards);
    const row_spread spread{static_cast<std::uint32_t>(plan.shards)};
    return owner_of(static_cast<Key>(of.key), plan.slots[of.slot].declared, spread);
  }
};

/// Calls `put(i, sum of the terms before i)` for i up to and including `count`. The whole warp makes the call.
template <class Platform, class Term, class Put>
MESHAX_DEVICE void add_up_in_warp(index_t count, const Term& term, const Put& put) {
  using warp = typename Platform::kernels::warp;
  index_t before = 0;
  for (index_t first = 0; first <= count; first += warp::size()) {
    const index_t i = first + warp::rank();
    const index_t own = i < count ? term(i) : 0;
    const index_t through = Platform::kernels::sum_through_lane(own);
    if (i <= count) put(i, before + through - own);
    before += warp::shuffle(through, warp::size() - 1);
  }
}

template <class Platform, class Key>
struct check_offsets_step {
  route_arrays<Key> a;

  MESHAX_DEVICE void operator()(index_t i) const {
    const index_t value = a.given.offsets[i];
    const bool ordered = i == 0 ? value == 0 : value >= a.given.offsets[i - 1];
    if (!ordered || (i == a.bags() && value != a.ids))
      Platform::kernels::lower(a.faults->offset, static_cast<id_index>(i));
    a.offsets[i] = static_cast<id_index>(value);
  }
};

/// Two warps.
template <class Platform, class Key>
struct feature_starts_kernel {
  route_arrays<Key> a;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const bool of_sequences = thread.rank() >= warp_threads;
    const index_t count = a.plan.feature_count;
    add_up_in_warp<Platform>(
        count,
        [&](index_t i) {
          return of_sequences ? a.plan.features[i].sequence_floats(a.ids_of(i)) : a.ids_of(a.plan.by_slot[i]);
        },
        [&](index_t i, index_t sum) {
          if (i < count) (of_sequences ? a.sequence_starts[i] : a.moved_starts[a.plan.by_slot[i]]) = sum;
        });
  }
};

template <class Platform, class Key>
struct move_ids_step {
  route_arrays<Key> a;

  MESHAX_DEVICE void operator()(index_t i) const {
    if (!a.is_sound()) {
      a.links[i] = static_cast<id_index>(i);
      a.skipped[i] = 0;
      return;
    }
    const auto bag = static_cast<id_index>(first_where(1, a.bags(), [&](index_t b) { return a.offsets[b] > i; }) - 1);
    const id_index f = bag / static_cast<id_index>(a.samples);
    const feature_facts feature = a.plan.features[f];
    const auto id = static_cast<Key>(a.given.ids[i]);
    const bool refused = feature.refuses(id);
    if (refused) Platform::kernels::lower(a.faults->id, static_cast<id_index>(i));
    if (feature.kind == feature_kind::padded && i - a.offsets[bag] == feature.length)
      Platform::kernels::lower(a.faults->bag, bag);
    const index_t place = a.moved_starts[f] + i - a.offsets[f * a.samples];
    a.id_bags[i] = bag;
    a.links[i] = static_cast<id_index>(place);
    a.tagged[place] = {static_cast<std::uint64_t>(id), feature.slot};
    a.skipped[place] = refused || feature.is_padding(id) ? 0 : no_id;
    if (feature.weighted) a.weights[i] = feature.is_padding(id) ? 0 : a.given.weights.data[i];
  }
};

template <class Key>
struct scale_bags_step {
  route_arrays<Key> a;

  MESHAX_DEVICE void operator()(index_t bag) const {
    const feature_facts feature = a.plan.features[bag / a.samples];
    if (feature.kind != feature_kind::mean || !a.is_sound()) return;
    const index_t stop = a.offsets[bag + 1];
    index_t count = stop - a.offsets[bag];
    for (index_t i = a.offsets[bag]; feature.has_padding && i < stop; ++i)
      count -= feature.is_padding(static_cast<Key>(a.given.ids[i])) ? 1 : 0;
    a.scales[bag] = 1 / static_cast<float>(greater(count, 1));
  }
};

template <class Key>
struct owner_of_moved {
  route_arrays<Key> a;

  MESHAX_DEVICE id_index fetch(index_t i) const { return a.firsts[i] == no_id ? no_id : a.claims[a.firsts[i]]; }
  MESHAX_DEVICE id_index place(index_t i, id_index first) const {
    a.firsts[i] = first;
    return a.owners[i] = first == i ? a.owner(a.tagged[i]) : no_id;
  }
};

template <class Key>
struct link_ids_step {
  route_arrays<Key> a;

  MESHAX_DEVICE void operator()(index_t i) const {
    const id_index place = a.links[i];
    const id_index first = a.firsts[place];
    const id_index key = first == no_id ? no_id : a.owners[first];
    a.links[i] = key;
    if (first != place) return;
    const tagged_key tagged = a.tagged[place];
    a.keys[key] = static_cast<Key>(tagged.key);
    a.key_bins[key] = static_cast<id_index>(a.plan.bin_of(static_cast<index_t>(tagged.slot), a.owner(tagged)));
  }
};

/// An item for each count of each record. After the records, for the host alone, come the size of each hashed table
/// and the first id of each feature.
template <class Key, class T>
struct write_records_step {
  route_arrays<Key> a;
  piece_layout pieces;
  batch_header common;
  const table_facts<Key, T>* tables;

  MESHAX_HOST_DEVICE index_t extras() const { return a.plan.slot_count + a.plan.feature_count + 1; }

  MESHAX_DEVICE void operator()(index_t i) const {
    const index_t slots = a.plan.slot_count;
    if (const index_t k = i - pieces.pieces(); k >= 0) {
      auto* extra = reinterpret_cast<id_index*>(pieces.records + 2 * pieces.bytes_one_way());
      if (k < slots) extra[k] = tables[k].is_hashed() ? tables[k].arrays.counters->report() : 0;
      if (k >= slots) extra[k] = common.fault.kind == batch_fault::none ? a.offsets[(k - slots) * a.samples] : 0;
      return;
    }
    const index_t bin = a.plan.bin_of(i % slots, a.plan.positions[i / slots]);
    const index_t start = first_where(0, a.ids, [&](index_t k) { return a.key_bins[k] >= bin; });
    const index_t stop = first_where(start, a.ids, [&](index_t k) { return a.key_bins[k] > bin; });
    batch_header* record = pieces.to(i / slots);
    piece_layout::counts(record)[i % slots] = static_cast<id_index>(stop - start);
    if (i % slots != 0) return;
    index_t largest = 0;
    for (int owner = 0; owner < a.plan.shards && a.ids > 0; ++owner)
      largest = greater(largest, owner == a.plan.position ? 0 : a.owner_counts[owner]);
    record->collection = common.collection;
    record->ticket = common.ticket;
    record->largest = largest;
    record->fault = common.fault.kind == batch_fault::none ? fault() : common.fault;
  }

  MESHAX_DEVICE batch_fault fault() const {
    const input_faults first = *a.faults;
    if (first.offset != no_id) {
      const index_t at = first.offset;
      const index_t value = a.given.offsets[at];
      const index_t before = at == 0 ? 0 : a.given.offsets[at - 1];
      if (at == 0 ? value != 0 : value < before) return {batch_fault::offset, 0, at, value, before};
      return {batch_fault::last, 0, at, value, a.ids};
    }
    if (first.id == no_id && first.bag == no_id) return {};
    const index_t bag = first.id != no_id ? a.id_bags[first.id] : first.bag;
    const auto feature = static_cast<std::int32_t>(bag / a.samples);
    if (first.id == no_id) return {batch_fault::length, feature, bag % a.samples, a.offsets[bag + 1] - a.offsets[bag]};
    return {batch_fault::id, feature, bag % a.samples, static_cast<index_t>(static_cast<Key>(a.given.ids[first.id]))};
  }
};

/// A warp for each list.
template <class Platform>
struct add_up_pieces_kernel {
  piece_layout pieces;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const auto which = static_cast<int>(thread.rank() / warp_threads);
    add_up_in_warp<Platform>(
        pieces.length(which), [&](index_t i) { return pieces.term(which, i); },
        [&](index_t i, index_t sum) { pieces[which][i] = sum; });
  }
};

/// One more key than are wanted has no columns, and takes the gradients of padding.
struct place_rows_step {
  piece_layout pieces;
  const id_index* key_bins;
  index_t wanted;
  key_row* rows;

  MESHAX_DEVICE void operator()(index_t key) const {
    if (key == wanted) {
      rows[key] = {};
      return;
    }
    const index_t bin = key_bins[key];
    const index_t width = pieces.plan.slots[pieces.plan.slot_of(bin)].width;
    const index_t before = key - pieces[piece_layout::wanted_starts][bin];
    rows[key] = key_row::of(pieces[piece_layout::wanted_places][bin] + before * width, width);
  }
};

}  // namespace meshax::detail
