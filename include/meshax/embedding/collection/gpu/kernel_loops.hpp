#pragma once

#include <vector>

#include <meshax/embedding/collection/gpu/pool_kernels.hpp>
#include <meshax/embedding/collection/gpu/route_kernels.hpp>
#include <meshax/embedding/collection/gpu/sum_kernels.hpp>
#include <meshax/embedding/collection/gpu/table_kernels.hpp>
#include <meshax/embedding/table/admission_filter.hpp>
#include <meshax/embedding/table/table_steps.hpp>
#include <meshax/primitives/mixed_rows.hpp>

namespace meshax::detail {

/// A collection's launches on a GPU, and their scratch memory. Their number does not depend on the tables or features.
template <class Platform, class Key, class T>
class kernel_loops {
  using facts = table_facts<Key, T>;

  auto& gpu() const { return Platform::kernels::of(*lists_.backend()); }

 public:
  explicit kernel_loops(const std::shared_ptr<device_backend>& backend)
      : claims_(backend), wide_(backend), lists_(backend), sorting_(backend), partials_(backend) {}

  /// Reads the batch, and swaps the records. It returns the report of each hashed table's counters, which comes with
  /// them.
  const id_index* announce(batch_state& batch, const jagged_input& input, const batch_header& header,
                           const facts* tables) {
    const plan_arrays& plan = batch.plan->on_device;
    require(plan.shards < most_bins, "embedding_collection: ", plan.shards, " GPUs on a ring are over the limit of ",
            most_bins - 1);
    bin_counts counts{batch.ids, plan.shards + 1};
    const route_arrays<Key> a = arrays_for(batch, input, counts);
    if (header.fault.kind == batch_fault::none) {
      items(a.bags() + 1, check_offsets_step<Platform, Key>{a});
      gpu().launch({1, 2 * warp_threads}, feature_starts_kernel<Platform, Key>{a});
      if (batch.plan->any_mean) items(a.bags(), scale_bags_step<Key>{a});
    }
    if (batch.ids > 0) {
      items(batch.ids, move_ids_step<Platform, Key>{a});
      claim_firsts<Platform>(gpu(), a.tagged, batch.ids, {a.claims, a.firsts}, a.skipped);
      count_bins<Platform>(gpu(), counts, owner_of_moved<Key>{a});
      place_items<Platform>(gpu(), counts, {a.owners}, nullptr, {.places = a.owners});
      items(batch.ids, link_ids_step<Key>{a});
    }
    write_records_step<Key, T> write{a, {}, header, tables};
    batch.reserve_records(write.extras() * sizeof(id_index));
    write.pieces = batch.pieces;
    items(batch.pieces.pieces() + write.extras(), write);
    batch.swap_records();
    const auto* extras = reinterpret_cast<const id_index*>(batch.host_pieces.to(2 * index_t{plan.devices}));
    batch.note_features([&](index_t f) { return index_t{extras[plan.slot_count + f]}; });
    return extras;
  }

  void place_keys(batch_state& batch) {
    gpu().launch({1, piece_layout::lists * warp_threads}, add_up_pieces_kernel<Platform>{batch.pieces});
    const index_t wanted = batch.wanted();
    items(wanted + 1,
          place_rows_step{batch.pieces, claims_.as<id_index>(), wanted, batch.key_rows.reserve<key_row>(wanted + 1)});
  }

  void list_arrivals(const batch_state& batch, const Key* received) {
    items(batch.arrivals(),
          list_arrivals_step<Key>{batch.pieces, batch.keys.as<Key>(), received, arrival_arrays<Key>::of(batch)});
  }

  void chain(const batch_state& batch) {
    const auto arrivals = arrival_arrays<Key>::of(batch);
    const index_t count = batch.arrivals();
    auto* tagged = wide_.reserve<tagged_key>(count);
    const first_positions firsts{claims_.reserve<id_index>(claim_cells(count)), lists_.reserve<id_index>(count)};
    items(claim_cells(count), tag_arrivals_step<Key>{arrivals, count, tagged, firsts.claims});
    claim_firsts<Platform>(gpu(), tagged, count, firsts);
    const sorted_items sorted = sort_items<Platform>(sorting_, firsts.as_keys(), count, count);
    items(count, chain_sorted_step{sorted, arrivals.firsts, arrivals.next});
  }

  /// Finds the arrivals of hashed tables, which are chained, and lists the new keys. It adds none.
  admission<Key, T> list_missing(const batch_state& batch, const facts* tables, arrival_cause cause,
                                 use_interval clock) {
    const index_t count = batch.arrivals();
    auto* lists = lists_.reserve<id_index>(2 * count + 1 + listing_cells(count));
    auto* sightings = wide_.reserve<std::uint64_t>(batch.plan->any_with_policy ? count : 0);
    const admission<Key, T> a{
        batch.pieces, arrival_arrays<Key>::of(batch), tables, lists, lists + count, lists + 2 * count,
        sightings,    cause == arrival_cause::lookup, clock};
    const bin_counts counts{count, 1, a.total + 1, a.total};
    count_bins<Platform>(gpu(), counts, bin_of_missing<Platform, Key, T>{a});
    place_items<Platform>(gpu(), counts, {a.missing}, nullptr, {.items = a.listed});
    return a;
  }

  /// Of each slot, by that list. Blocks.
  std::vector<table_growth> growth(const batch_state& batch, const admission<Key, T>& a) {
    std::vector<table_growth> all(batch.plan->tables.size());
    auto* counted = claims_.reserve<table_growth>(std::ssize(all));
    items(std::ssize(all), count_listed_step<Key, T>{a, counted});
    batch.plan->device->download(as_bytes(all.data()), as_bytes(counted), all.size() * sizeof(table_growth));
    return all;
  }

  /// Every hashed table has room for its keys on that list.
  void admit_listed(const batch_state& batch, const admission<Key, T>& a, bool any_counts) {
    for (const sighting_pass pass : {sighting_pass::forget, sighting_pass::remember}) {
      if (any_counts) items(batch.arrivals(), sight_arrivals_step<Platform, Key, T>{a, pass});
    }
    for_each_mixed_row<Platform>(gpu(), batch.arrivals(), {batch.plan->narrowest, batch.plan->widest},
                                 admit_listed_step<Platform, Key, T>{a}, a.total);
    items(batch.arrivals(), finish_listed_step<Key, T>{a});
  }

  void serve_tick(const batch_state& batch, const row_server<Key, T>& server, const ring_schedule& schedule,
                  index_t tick) {
    const index_t distance = 1 + tick / schedule.chunks_a_step() * schedule.peers_a_step();
    const index_t peers = lesser(schedule.peers_a_step(), batch.plan->ring.size() - distance);
    serve(batch, server, {distance, distance + peers},
          schedule.chunk_of({0, batch.largest}, tick % schedule.chunks_a_step()));
  }

  void serve_own(const batch_state& batch, const row_server<Key, T>& server) {
    serve(batch, server, {0, 1}, {0, batch.asked_by(batch.plan->all.me).size()});
  }

  void pool(const batch_state& batch, const T* rows, const batch_floats<float>& out) {
    const collection_plan& plan = *batch.plan;
    const bool aligned = is_aligned(plan, out);
    launch_items(gpu(), gpu().most_blocks(),
                 pool_parts_step<Platform, T>{batch.bags(), rows, out, plan.matrix_part_count(), aligned});
    if (out.sequences.size == 0) return;
    for_each_mixed_row<Platform>(
        gpu(), batch.ids, parts_in(plan),
        copy_sequences_step<T>{batch.bags(), batch.id_bags.as<id_index>(), rows, out, aligned});
  }

  /// Prepares for sum_tick. The keys of this device's own position are due in `own_tick`.
  sum_due_tiles_step sort_gradients(const batch_state& batch, const batch_floats<const float>& gradients,
                                    const float* limits, float* sums, const ring_schedule& schedule, index_t own_tick) {
    if (batch.wanted() == 0) return {};
    const collection_plan& plan = *batch.plan;
    const bag_arrays bags = batch.bags();
    auto* sources = wide_.reserve<gradient_source>(batch.ids);
    auto* keys = lists_.reserve<id_index>(batch.ids);
    items(batch.ids, list_sources_step{bags, batch.id_bags.as<id_index>(), gradients, limits,
                                       static_cast<id_index>(batch.wanted()), sources, keys});
    const sorted_items sorted = sort_items<Platform>(sorting_, {keys}, batch.ids, batch.wanted() + 1);
    const auto tiles = tiles_of<float, 4>(sorted, round_up(plan.widest, 4), partials_, {});
    const auto narrow = [](index_t value) { return static_cast<id_index>(lesser(value, most_ids)); };
    const sum_ticks ticks{batch.pieces[piece_layout::wanted_starts],
                          narrow(plan.on_host.sharded),
                          narrow(plan.ring.size()),
                          narrow(plan.ring.me),
                          narrow(schedule.peers_a_step()),
                          narrow(schedule.chunk_rows()),
                          narrow(schedule.chunks_a_step()),
                          narrow(own_tick)};
    auto* measured = claims_.reserve<tile_facts>(tiles.count());
    for_each_row<Platform>(gpu(), tiles.count(), warp_threads,
                           measure_tiles_step{sorted, bags.key_rows, ticks, measured});
    const bool aligned = is_aligned(plan, gradients);
    return {{tiles, {sources, aligned}, {bags.key_rows, sums, aligned, ticks, 0}}, measured};
  }

  void sum_tick(const collection_plan& plan, sum_due_tiles_step step, index_t tick) {
    const summed_tiles<float>& tiles = step.sums.tiles;
    step.sums.outlet.tick = static_cast<id_index>(tick);
    for_each_mixed_row<Platform>(gpu(), tiles.count(), parts_in(plan), step, nullptr, tile_block_threads);
    sum_partials<4>(gpu(), tiles, step.sums.outlet);
  }

  template <class Optimizer, class Rule>
  void update(const batch_state& batch, const facts* tables, const Rule* rules, const id_index* rule_of,
              const float* sums) {
    constexpr int at_once = Optimizer::element_state == 0 || Optimizer::row_state % 4 == 0 ? 4 : 1;
    const collection_plan& plan = *batch.plan;
    for_each_mixed_row<Platform>(
        gpu(), batch.arrivals(), {ceil_div(plan.narrowest, at_once), greater(plan.widest / at_once, plan.widest_odd)},
        update_arrivals_step<Key, T, at_once, Rule>{arrival_arrays<Key>::of(batch), sums, plan.on_device.slots, tables,
                                                    rules, rule_of});
  }

 private:
  template <class Step>
  void items(index_t count, const Step& step) const {
    for_each_item<Platform>(gpu(), count, step);
  }

  static part_bounds parts_in(const collection_plan& plan) {
    return {row_part::count_in(plan.narrowest), row_part::count_in(plan.widest)};
  }

  /// As in row_part.
  template <class Float>
  static bool is_aligned(const collection_plan& plan, const batch_floats<Float>& floats) {
    return !plan.any_in_fours || (plan.fours_are_aligned && floats.is_aligned());
  }

  route_arrays<Key> arrays_for(batch_state& batch, const jagged_input& input, bin_counts& counts) {
    const collection_plan& plan = *batch.plan;
    const index_t ids = batch.ids;
    const index_t features = plan.on_device.feature_count;
    // One fill clears the keys' bins, the claims and the faults.
    const index_t cleared = ids + claim_cells(ids) + index_t{sizeof(input_faults) / sizeof(id_index)};
    auto* key_bins = claims_.reserve<id_index>(cleared);
    gpu().fill(as_bytes(key_bins), 0xff, cleared * sizeof(id_index));
    auto* lists = lists_.reserve<id_index>(3 * ids + counts.bins + counts.cell_count());
    counts.totals = lists + 3 * ids;
    counts.cells = counts.totals + counts.bins;
    auto* starts = batch.device_starts.reserve<index_t>(2 * features);
    return {.plan = plan.on_device,
            .given = input,
            .samples = batch.samples,
            .ids = ids,
            .faults = reinterpret_cast<input_faults*>(key_bins + ids + claim_cells(ids)),
            .offsets = batch.offsets.reserve<id_index>(batch.bag_count() + 1),
            .weights = batch.weights.reserve<float>(plan.any_weighted ? ids : 0),
            .scales = batch.scales.reserve<float>(plan.any_mean ? batch.bag_count() : 0),
            .sequence_starts = starts,
            .moved_starts = starts + features,
            .id_bags = batch.id_bags.reserve<id_index>(ids),
            .links = batch.links.reserve<id_index>(ids),
            .tagged = wide_.reserve<tagged_key>(ids),
            .skipped = lists,
            .firsts = lists + ids,
            .owners = lists + 2 * ids,
            .claims = key_bins + ids,
            .owner_counts = counts.totals,
            .keys = batch.keys.reserve<Key>(ids),
            .key_bins = key_bins};
  }

  void serve(const batch_state& batch, const row_server<Key, T>& server, interval distances, interval keys) {
    for_each_mixed_row<Platform>(gpu(), distances.size() * keys.size(), parts_in(*batch.plan),
                                 serve_chunks_step<Key, T>{server, batch.pieces, distances.start, keys.start,
                                                           static_cast<id_index>(keys.size())});
  }

  buffer claims_;
  buffer wide_;
  buffer lists_;
  buffer sorting_;
  buffer partials_;
};

}  // namespace meshax::detail
