#pragma once

#include <meshax/embedding/collection/gpu/feature_kernels.hpp>
#include <meshax/embedding/collection/gpu/route_kernels.hpp>
#include <meshax/embedding/collection/gpu/table_kernels.hpp>
#include <meshax/embedding/table_steps.hpp>
#include <meshax/lookup/gpu/sum_gradients.hpp>

namespace meshax::detail {

/// A collection's launches on a GPU, and their scratch memory. Their number does not depend on the tables or features.
template <class Platform, class Key, class T>
class kernel_loops {
  using facts = table_facts<Key, T>;

  auto& gpu() const { return Platform::kernels::of(*lists_.backend()); }

 public:
  explicit kernel_loops(const std::shared_ptr<device_backend>& backend)
      : claims_(backend), wide_(backend), lists_(backend), sorting_(backend), partials_(backend) {}

  /// Reads the batch, and swaps the records. It returns the size of each hashed table, which comes with them.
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

  /// The arrivals are chained, and every hashed table has room for them.
  void admit(const batch_state& batch, const facts* tables, std::uint64_t clock) {
    const index_t count = batch.arrivals();
    auto* lists = lists_.reserve<id_index>(2 * count + 1 + listing_cells(count));
    const admission<Key, T> a{batch.pieces,     arrival_arrays<Key>::of(batch), tables, clock, lists, lists + count,
                              lists + 2 * count};
    const bin_counts counts{count, 1, a.total + 1, a.total};
    count_bins<Platform>(gpu(), counts, bin_of_missing<Key, T>{a});
    place_items<Platform>(gpu(), counts, {a.missing}, nullptr, {.items = a.listed});
    for_each_row<Platform>(gpu(), count, batch.plan->widest, admit_listed_step<Platform, Key, T>{a}, a.total);
    items(count, finish_listed_step<Key, T>{a});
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
    in_fours(batch.plan->in_fours && out.is_aligned(), [&]<int N>(std::integral_constant<int, N>) {
      launch_items(gpu(), gpu().most_blocks(), pool_columns_step<T, N>{batch.bags(), rows, out});
      if (out.sequences.size == 0) return;
      for_each_row<Platform>(gpu(), batch.ids, batch.plan->widest / N,
                             copy_sequences_step<T, N>{batch.bags(), batch.id_bags.as<id_index>(), rows, out});
    });
  }

  void sum_gradients(const batch_state& batch, const batch_floats<const float>& gradients, const float* limits,
                     float* sums) {
    if (batch.wanted() == 0) return;
    const bag_arrays bags = batch.bags();
    auto* sources = wide_.reserve<gradient_source>(batch.ids);
    auto* keys = lists_.reserve<id_index>(batch.ids);
    items(batch.ids, list_sources_step{bags, batch.id_bags.as<id_index>(), gradients, limits,
                                       static_cast<id_index>(batch.wanted()), sources, keys});
    const sorted_items sorted = sort_items<Platform>(sorting_, {keys}, batch.ids, batch.wanted() + 1);
    in_fours(batch.plan->in_fours && gradients.is_aligned(), [&]<int N>(std::integral_constant<int, N>) {
      sum_sorted<Platform, N>(sorted, listed_gradients{sources}, batch.plan->widest, partials_, {},
                              placed_sums{bags.key_rows, sums});
    });
  }

  template <class Optimizer, class Rule>
  void update(const batch_state& batch, const facts* tables, const Rule* rules, const id_index* rule_of,
              const float* sums) {
    constexpr bool state_in_fours = Optimizer::element_state == 0 || Optimizer::row_state % 4 == 0;
    in_fours<state_in_fours>(batch.plan->in_fours, [&]<int N>(std::integral_constant<int, N>) {
      for_each_row<Platform>(
          gpu(), batch.arrivals(), batch.plan->widest / N,
          update_arrivals_step<Key, T, N, Rule>{{arrival_arrays<Key>::of(batch), sums}, tables, rules, rule_of});
    });
  }

 private:
  template <class Step>
  void items(index_t count, const Step& step) const {
    for_each_item<Platform>(gpu(), count, step);
  }

  template <bool Possible = true, class F>
  static void in_fours([[maybe_unused]] bool allowed, const F& f) {
    if constexpr (Possible) {
      if (allowed) return f(std::integral_constant<int, 4>{});
    }
    f(std::integral_constant<int, 1>{});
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
    in_fours(batch.plan->in_fours, [&]<int N>(std::integral_constant<int, N>) {
      for_each_row<Platform>(gpu(), distances.size() * keys.size(), batch.plan->widest / N,
                             serve_chunks_step<Key, T, N>{server, batch.pieces, distances.start, keys.start,
                                                          static_cast<id_index>(keys.size())});
    });
  }

  buffer claims_;
  buffer wide_;
  buffer lists_;
  buffer sorting_;
  buffer partials_;
};

}  // namespace meshax::detail
