#pragma once

#include <vector>

#include <meshax/core/host_call.hpp>
#include <meshax/embedding/collection/cpu/find_rows.hpp>
#include <meshax/embedding/collection/cpu/host_arrivals.hpp>
#include <meshax/embedding/collection/cpu/number_keys.hpp>
#include <meshax/embedding/collection/cpu/peer_tables.hpp>
#include <meshax/embedding/collection/cpu/pool_features.hpp>
#include <meshax/embedding/collection/cpu/read_input.hpp>
#include <meshax/embedding/collection/cpu/step_keys.hpp>
#include <meshax/embedding/collection/cpu/sum_features.hpp>

namespace meshax::detail {

/// A collection's inner loops on a CPU, and their scratch memory.
template <class Platform, class Key, class T>
class host_loops {
  using facts = table_facts<Key, T>;

 public:
  explicit host_loops(const std::shared_ptr<device_backend>& backend)
      : distinct_(backend), pooling_(backend), summing_(backend), stepping_(backend) {}

  batch_fault read_input(batch_state& batch, const jagged_input& input) {
    const batch_fault fault = read_on_host<Key>(batch, input);
    if (fault.kind == batch_fault::none && batch.plan->any_hashed)
      input.ids.typed([&](const auto* ids) { distinct_.keep_hashed(batch, ids); });
    return fault;
  }

  /// Swaps the records, with counts or only with the header.
  void announce(batch_state& batch, batch_header header, bool with_keys) {
    batch.reserve_records(0);
    const piece_layout& pieces = batch.host_pieces;
    const plan_arrays& plan = pieces.plan;
    if (with_keys) {
      const std::vector<index_t>& counts = distinct_.count(batch);
      for (int peer = 0; peer < plan.devices; ++peer) {
        index_t sharded = 0;
        for (index_t slot = 0; slot < plan.slot_count; ++slot) {
          const index_t count = counts[plan.bin_of(slot, plan.positions[peer])];
          piece_layout::counts(pieces.to(peer))[slot] = static_cast<id_index>(count);
          sharded += slot < plan.sharded ? count : 0;
        }
        if (plan.positions[peer] != plan.position) header.largest = greater(header.largest, sharded);
      }
    }
    for (int peer = 0; peer < plan.devices; ++peer) *pieces.to(peer) = header;
    batch.swap_records();
  }

  void place_keys(batch_state& batch) { distinct_.place(batch); }

  static void list_arrivals(const batch_state& batch, const Key* received) { list_on_host(batch, received); }

  static void serve_tick(const batch_state& batch, const row_server<Key, T>& server, const ring_schedule& schedule,
                         index_t tick) {
    schedule.for_each_peer(tick / schedule.chunks_a_step(), [&](int /*ahead*/, int behind) {
      const int sender = batch.plan->ring.members[behind];
      serve_on_host(batch, server, sender, schedule.chunk_of(batch.asked_by(sender), tick % schedule.chunks_a_step()));
    });
  }

  static void serve_own(const batch_state& batch, const row_server<Key, T>& server) {
    serve_on_host(batch, server, batch.plan->all.me, batch.asked_by(batch.plan->all.me));
  }

  void pool(const batch_state& batch, const T* fetched, const batch_floats<float>& out) {
    const bag_arrays bags = batch.bags();
    const auto find = [&](index_t /*feature*/, interval ids, const T* zeros, const T** rows) {
      for (index_t i = ids.start; i < ids.stop; ++i)
        *rows++ = bags.links[i] == no_id ? zeros : fetched + bags.key_rows[bags.links[i]].place();
      return bags.links;
    };
    pooling_.prepare(batch);
    pooling_.run(batch, find, out);
  }

  void pool_in_place(const operation& op, const batch_state& batch, const facts* tables, bool has_entries,
                     const batch_floats<float>& out) {
    pooling_.prepare(batch);
    const shown_tables<Key, T> own{tables, has_entries ? &batch : nullptr};
    read_peer_tables(*batch.plan, op, &own, [&](std::span<const void* const> all) {
      const rows_in_place<Key, T> find(batch, all, pooling_.zeros(), finding_);
      pooling_.run(batch, find, out);
    });
  }

  void sum_gradients(const batch_state& batch, const batch_floats<const float>& gradients, const float* limits,
                     float* sums) {
    stepping_.prepare(batch);
    summing_.run(batch, gradients, limits, sums);
  }

  template <class Optimizer, class Rule>
  void update(const batch_state& batch, const facts* tables, const Rule* rules, const id_index* rule_of, float* sums) {
    const host_call_scope scope;
    for (index_t slot = 0; slot < batch.pieces.plan.slot_count; ++slot) {
      stepping_.step_table(batch, slot, tables[slot], rules[rule_of[slot]],
                           state_width_of<Optimizer>(tables[slot].width()), sums);
    }
  }

 private:
  distinct_keys<Key> distinct_;
  host_pooling<T> pooling_;
  host_summing<Platform> summing_;
  host_stepping<Key, T> stepping_;
  typename rows_in_place<Key, T>::scratch finding_;
};

}  // namespace meshax::detail
