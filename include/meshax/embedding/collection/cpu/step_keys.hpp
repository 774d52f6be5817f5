#pragma once

// On a CPU, steps the keys that have come to a device. It takes a table at a time, so that its lists stay in the cache.

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include <meshax/embedding/collection/cpu/host_arrivals.hpp>
#include <meshax/embedding/collection/cpu/key_numbers.hpp>
#include <meshax/lookup/cpu/add_scaled.hpp>

namespace meshax::detail {

template <class Key, class T>
class host_stepping {
  using facts = table_facts<Key, T>;

 public:
  explicit host_stepping(const std::shared_ptr<device_backend>& backend) : numbers_(backend), lists_(backend) {}

  /// Allocates all that a batch's steps need, so that none fails after another has been taken.
  void prepare(const batch_state& batch) {
    index_t most = 0;
    for (index_t slot = 0; slot < batch.host_pieces.plan.slot_count; ++slot)
      most = greater(most, batch.host_pieces.arrivals_of(slot).size());
    lists_.reserve<std::byte>(most * index_t{sizeof(index_t)} +
                              (2 * most + key_numbers<id_index>::room_for(most)) * index_t{sizeof(id_index)});
    numbers_.prepare(most);
  }

  template <class Rule>
  void step_table(const batch_state& batch, index_t slot, const facts& table, const Rule& rule, index_t state_width,
                  float* sums) {
    if (batch.host_pieces.arrivals_of(slot).size() == 0) return;
    const index_t width = table.width();
    auto step = width % 8 == 0 ? step_rows<8, Rule> : width % 4 == 0 ? step_rows<4, Rule> : step_rows<1, Rule>;
    if (width == 4 || width == 8) step = width == 4 ? step_rows<4, Rule, true> : step_rows<8, Rule, true>;
    step(chain(batch, slot, table.arrays.sightings.exist()), table, rule, sums, state_width);
  }

 private:
  /// One table's arrivals, counted from its first.
  struct chained_keys {
    arrival_arrays<Key> arrivals;  // of which it has the keys, entries, places and next
    const id_index* firsts;        // arrival of each distinct key
    index_t count;
  };

  /// It leaves out the keys that were refused, if any may have been.
  chained_keys chain(const batch_state& batch, index_t slot, bool may_refuse) {
    const interval range = batch.host_pieces.arrivals_of(slot);
    const index_t size = range.size();
    auto arrivals = arrival_arrays<Key>::of(batch);
    arrivals.keys += range.start;
    arrivals.entries += range.start;
    index_t* places = arrivals.places = lists_.as<index_t>();
    id_index* next = arrivals.next = reinterpret_cast<id_index*>(places + size);
    id_index* numbers = next + size;
    id_index* firsts = numbers + size;  // once the list of entries, which nothing reads, is done with
    bool has_one_sender = false;
    for (int sender = 0; sender < batch.host_pieces.plan.devices; ++sender) {
      const host_piece piece = host_piece::of(batch, slot, sender);
      index_t* to = places + (piece.first - range.start);
      for (index_t k = 0; k < piece.count; ++k) to[k] = piece.place + k * piece.width;
      has_one_sender = has_one_sender || piece.count == size;
    }
    if (has_one_sender && !may_refuse) {
      std::iota(firsts, firsts + size, 0U);
      std::fill_n(next, size, no_id);
      return {arrivals, firsts, size};
    }
    const interval all{0, size};
    const index_t count = numbers_.number(arrivals.entries, {&all, 1}, may_refuse ? &no_id : nullptr, numbers,
                                          key_numbers<id_index>::list_in(firsts), 0);
    std::fill_n(firsts, count, no_id);
    for (index_t a = size; a-- > 0;) {
      if (numbers[a] != no_id) next[a] = std::exchange(firsts[numbers[a]], static_cast<id_index>(a));
    }
    return {arrivals, firsts, count};
  }

  /// Adds the later senders' sums to the first one's, so that the steps have no branch and overlap each other.
  [[gnu::always_inline]] static void merge_sums(const arrival_arrays<Key>& arrivals, const id_index* firsts,
                                                index_t keys, index_t width, float* sums) {
    constexpr index_t ahead = 8;
    id_index shared[most_listed];
    const index_t count = list_where(keys, shared, [&](index_t k) { return arrivals.next[firsts[k]] != no_id; });
    for (index_t i = 0; i < count; ++i) {
      const id_index later = firsts[shared[lesser(i + ahead, count - 1)]];
      prefetch_bytes(sums + arrivals.places[later], width * index_t{sizeof(float)});
      prefetch_bytes(sums + arrivals.places[arrivals.next[later]], width * index_t{sizeof(float)});
      const id_index first = firsts[shared[i]];
      for (id_index other = arrivals.next[first]; other != no_id; other = arrivals.next[other])
        add_scaled(sums + arrivals.places[first], sums + arrivals.places[other], 1.0F, width);
    }
  }

  /// A row of exactly N columns takes no loop, which would be most of its cost.
  template <int N, class Rule, bool Exactly = false>
  static void step_rows(const chained_keys keys, facts table, const Rule rule, float* sums, index_t state_width) {
    constexpr index_t ahead = Exactly ? 24 : 12;
    const arrival_arrays<Key>& arrivals = keys.arrivals;
    const arrival_update<Key, T, N> update{arrivals, sums};
    if constexpr (Exactly) table.initialise.layout.width = N;
    const index_t width = table.width();
    for (index_t start = 0; start < keys.count; start += most_listed) {
      const id_index* firsts = keys.firsts + start;
      const index_t count = lesser(most_listed, keys.count - start);
      merge_sums(arrivals, firsts, count, width, sums);
      for (index_t i = -ahead; i < count; ++i) {
        if (i + ahead < count) {
          const id_index later = firsts[i + ahead];
          const id_index entry = arrivals.entries[later];
          if constexpr (Exactly) {
            __builtin_prefetch(table.row(entry), 1);
            __builtin_prefetch(sums + arrivals.places[later]);
          } else {
            prefetch_bytes(table.row(entry), width * index_t{sizeof(T)});
            prefetch_bytes(sums + arrivals.places[later], width * index_t{sizeof(float)});
          }
          if (state_width == 1) __builtin_prefetch(table.state_of(entry), 1);
          if (state_width > 1) prefetch_bytes(table.state_of(entry), state_width * index_t{sizeof(float)});
        }
        if (i >= 0) update.step(firsts[i], solo_group{}, table, rule, no_id);
      }
    }
  }

  key_numbers<id_index> numbers_;
  buffer lists_;  // places, next, numbers and firsts
};

}  // namespace meshax::detail
