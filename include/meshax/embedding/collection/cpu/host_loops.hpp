#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include <meshax/core/host_call.hpp>
#include <meshax/embedding/collection/cpu/find_rows.hpp>
#include <meshax/embedding/collection/cpu/number_keys.hpp>
#include <meshax/embedding/collection/cpu/peer_tables.hpp>
#include <meshax/embedding/collection/cpu/pool_features.hpp>
#include <meshax/embedding/collection/cpu/read_input.hpp>
#include <meshax/embedding/collection/cpu/sum_features.hpp>

namespace meshax::detail {

/// A collection's inner loops on a CPU, and their scratch memory.
template <class Platform, class Key, class T>
class host_loops {
  using facts = table_facts<Key, T>;

 public:
  explicit host_loops(const std::shared_ptr<device_backend>& backend)
      : distinct_(backend), pooling_(backend), summing_(backend) {}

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

  static void list_arrivals(const batch_state& batch, const Key* received) {
    const auto arrivals = arrival_arrays<Key>::of(batch);
    for (index_t number = 0; number < batch.pieces.pieces(); ++number) {
      const auto piece = arrived_piece<Key>::of(batch.pieces, number, batch.keys.as<Key>(), received);
      list_piece(piece, batch.pieces[piece_layout::table_starts][number + 1] - piece.first, arrivals);
    }
  }

  void chain(const batch_state& batch) { distinct_.chain(batch); }

  static void serve_tick(const batch_state& batch, const row_server<Key, T>& server, const ring_schedule& schedule,
                         index_t tick) {
    schedule.for_each_peer(tick / schedule.chunks_a_step(), [&](int /*ahead*/, int behind) {
      serve(server,
            schedule.chunk_of(batch.asked_by(batch.plan->ring.members[behind]), tick % schedule.chunks_a_step()));
    });
  }

  static void serve_own(const batch_state& batch, const row_server<Key, T>& server) {
    serve(server, batch.asked_by(batch.plan->all.me));
  }

  void pool(const batch_state& batch, const T* fetched, const batch_floats<float>& out) {
    const bag_arrays bags = batch.bags();
    const auto find = [&](index_t /*feature*/, interval ids, const T* zeros, const T** rows) {
      for (index_t i = ids.start; i < ids.stop; ++i)
        *rows++ = bags.links[i] == no_id ? zeros : fetched + bags.key_rows[bags.links[i]].place();
    };
    pooling_.prepare(batch);
    pooling_.run(batch, find, out);
  }

  void pool_in_place(const operation& op, const batch_state& batch, const facts* tables,
                     const batch_floats<float>& out) {
    pooling_.prepare(batch);
    read_peer_tables(*batch.plan, op, tables, [&](std::span<const void* const> all) {
      const rows_in_place<Key, T> find(batch, all, pooling_.zeros(), finding_);
      pooling_.run(batch, find, out);
    });
  }

  void sum_gradients(const batch_state& batch, const batch_floats<const float>& gradients, const float* limits,
                     float* sums) {
    summing_.run(batch, gradients, limits, sums);
  }

  template <class Optimizer, class Rule>
  static void update(const batch_state& batch, const facts* tables, const Rule* rules, const id_index* rule_of,
                     float* sums) {
    const host_call_scope scope;
    const auto arrivals = arrival_arrays<Key>::of(batch);
    for (index_t slot = 0; slot < batch.pieces.plan.slot_count; ++slot) {
      const index_t width = tables[slot].width();
      auto step = width % 8 == 0 ? step_rows<8, Rule> : width % 4 == 0 ? step_rows<4, Rule> : step_rows<1, Rule>;
      if (width == 4 || width == 8) step = width == 4 ? step_rows<4, Rule, true> : step_rows<8, Rule, true>;
      step(arrivals, batch.pieces.arrivals_of(slot), tables[slot], rules[rule_of[slot]], sums,
           state_width_of<Optimizer>(width));
    }
  }

 private:
  static constexpr index_t step_run = most_listed;

  /// As arrived_piece::list, but an array at a time, which vectorises.
  static void list_piece(const arrived_piece<Key> piece, index_t count, const arrival_arrays<Key> to) {
    const index_t first = piece.first;
    const row_codes codes(piece.spread);
    std::copy_n(piece.keys, count, to.keys + first);
    std::fill_n(to.slots + first, count, piece.slot);
    std::fill_n(to.firsts + first, count, 0U);
    std::fill_n(to.next + first, count, no_id);
    std::iota(to.of_wire + piece.wire, to.of_wire + piece.wire + count, static_cast<id_index>(first));
    for (index_t k = 0; k < count; ++k) to.places[first + k] = piece.place + k * piece.facts.width;
    for (index_t k = 0; k < count; ++k) {
      const id_index row = codes.local(codes.of(static_cast<std::uint32_t>(piece.keys[k])));
      to.entries[first + k] = piece.facts.declared ? row : no_id;
    }
  }

  static void serve(const row_server<Key, T> server, interval wire) {
    constexpr index_t run = 32;
    const arrival_arrays<Key>& arrivals = server.arrivals;
    for (index_t first = wire.start; first < wire.stop; first += run) {
      const id_index* listed = arrivals.of_wire + first;
      const index_t count = lesser(run, wire.stop - first);
      const auto table_of = [&](index_t i) -> const facts& { return server.tables[arrivals.slots[listed[i]]]; };
      for (index_t i = 0; i < count && !server.has_entries; ++i) {
        if (table_of(i).is_hashed()) __builtin_prefetch(table_of(i).index.slots_of(arrivals.keys[listed[i]]).first);
      }
      const T* rows[run];
      for (index_t i = 0; i < count; ++i) {
        rows[i] = server.row_of(listed[i], table_of(i));
        if (rows[i] != nullptr) prefetch_bytes(rows[i], table_of(i).width() * index_t{sizeof(T)});
      }
      for (index_t i = 0; i < count; ++i) {
        T* to = server.rows + arrivals.places[listed[i]];
        rows[i] == nullptr ? std::fill_n(to, table_of(i).width(), T{}) : std::copy_n(rows[i], table_of(i).width(), to);
      }
    }
  }

  /// Adds the later senders' sums to the first one's, so that the steps have no branch and overlap each other.
  [[gnu::always_inline]] static void merge_sums(const arrival_arrays<Key>& arrivals, interval range, index_t width,
                                                float* sums) {
    constexpr index_t ahead = 8;
    id_index shared[step_run];
    const index_t count = list_where(range.size(), shared, [&](index_t k) {
      return std::max(arrivals.firsts[range.start + k], arrivals.next[range.start + k]) != no_id;
    });
    for (index_t i = 0; i < count; ++i) {
      const index_t later = range.start + shared[lesser(i + ahead, count - 1)];
      prefetch_bytes(sums + arrivals.places[later], width * index_t{sizeof(float)});
      prefetch_bytes(sums + arrivals.places[arrivals.next[later]], width * index_t{sizeof(float)});
      const index_t first = range.start + shared[i];
      for (id_index other = arrivals.next[first]; other != no_id; other = arrivals.next[other])
        add_scaled(sums + arrivals.places[first], sums + arrivals.places[other], 1.0F, width);
    }
  }

  /// A row of exactly N columns takes no loop, which would be most of its cost.
  template <int N, class Rule, bool Exactly = false>
  static void step_rows(const arrival_arrays<Key> arrivals, interval range, facts table, const Rule rule, float* sums,
                        index_t state_width) {
    constexpr index_t ahead = 12;
    const arrival_update<Key, T, N> update{arrivals, sums};
    if constexpr (Exactly) table.initialise.layout.width = N;
    const index_t width = table.width();
    for (index_t first = range.start; first < range.stop; first += step_run) {
      const interval part{first, lesser(first + step_run, range.stop)};
      merge_sums(arrivals, part, width, sums);
      id_index firsts[step_run];
      const index_t count =
          list_where(part.size(), firsts, [&](index_t k) { return arrivals.firsts[first + k] != no_id; });
      for (index_t i = -ahead; i < count; ++i) {
        if (i + ahead < count) {
          const index_t later = first + firsts[i + ahead];
          const id_index entry = arrivals.entries[later];
          prefetch_bytes(table.row(entry), width * index_t{sizeof(T)});
          if (state_width != 0) prefetch_bytes(table.state_of(entry), state_width * index_t{sizeof(float)});
          prefetch_bytes(sums + arrivals.places[later], width * index_t{sizeof(float)});
        }
        if (i >= 0) update.step(first + firsts[i], solo_group{}, table, rule, no_id);
      }
    }
  }

  distinct_keys<Key> distinct_;
  host_pooling<T> pooling_;
  host_summing<Platform> summing_;
  typename rows_in_place<Key, T>::scratch finding_;
};

}  // namespace meshax::detail
