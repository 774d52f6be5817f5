#pragma once

// On a CPU, finds a batch's distinct keys. It takes a table at a time, so that its search stays in the cache.

#include <algorithm>
#include <bit>
#include <vector>

#include <meshax/embedding/collection/arrivals.hpp>
#include <meshax/embedding/collection/cpu/list_where.hpp>

namespace meshax::detail {

/// Numbers keys in the order in which they first come. No branch depends on whether a key is new: a run of them is
/// first looked up, and then those that were not at home are placed.
template <class Key>
class key_numbers {
 public:
  /// For `count` keys, which are below `bound` unless that is zero. The distinct ones are listed from `keys[first]` on.
  key_numbers(buffer& scratch, index_t count, index_t bound, Key* keys, id_index first) : keys_(keys), next_(first) {
    const auto hashed = static_cast<index_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * count + 2)));
    const bool direct = bound != 0 && bound <= 2 * hashed;
    const index_t cells = direct ? bound : hashed;
    shift_ = direct ? 0 : std::countl_zero(static_cast<std::uint64_t>(cells)) + 1;
    cells_ = scratch.reserve<id_index>(cells);
    std::fill_n(cells_, cells, no_id);
  }

  id_index next() const { return next_; }

  /// `keys` needs room for one more than the distinct ones. Those that `skips` get no_id.
  template <class Given, class Skips>
  void number(const Given* given, index_t count, id_index* numbers, const Skips& skips) {
    shift_ == 0 ? number_by<true>(given, count, numbers, skips) : number_by<false>(given, count, numbers, skips);
  }

 private:
  template <bool Direct, class Given, class Skips>
  void number_by(const Given* given, index_t count, id_index* numbers, const Skips& skips) {
    constexpr index_t run = 512;
    id_index* cells = cells_;
    Key* keys = keys_;
    id_index next = next_;
    keys[next] = 0;
    const int shift = shift_;
    const std::uint64_t mask = ~std::uint64_t{0} >> shift;
    const auto home = [&](Key key) -> std::uint64_t {
      return Direct ? static_cast<id_index>(key) : table_slot(key, 64 - shift);
    };
    for (index_t first = 0; first < count; first += run) {
      id_index missed[run];
      const index_t left = list_where(lesser(run, count - first), missed, [&](index_t k) {
        const Given id = given[first + k];
        if (skips(id)) {
          numbers[first + k] = no_id;
          return false;
        }
        const id_index found = numbers[first + k] = cells[home(static_cast<Key>(id))];
        return (static_cast<int>(found == no_id) |
                static_cast<int>(!Direct && keys[std::min(found, next)] != static_cast<Key>(id))) != 0;
      });
      for (index_t k = 0; k < left; ++k) {
        const auto key = keys[next] = static_cast<Key>(given[first + missed[k]]);
        std::uint64_t cell = home(key);
        id_index found = std::min(cells[cell], next);
        while (!Direct && keys[found] != key) {
          cell = (cell + 1) & mask;
          found = std::min(cells[cell], next);
        }
        numbers[first + missed[k]] = cells[cell] = found;
        next += found == next ? 1 : 0;
      }
    }
    next_ = next;
  }

  Key* keys_;
  id_index* cells_ = nullptr;
  id_index next_;
  int shift_ = 0;
};

/// A batch's distinct keys, table by table, between the count and their move to the bins.
template <class Key>
class distinct_keys {
 public:
  explicit distinct_keys(const std::shared_ptr<device_backend>& backend)
      : cells_(backend), keys_(backend), bins_(backend) {}

  /// Fills the batch's links, and returns the count in each bin.
  const std::vector<index_t>& count(batch_state& batch) {
    const plan_arrays& plan = batch.plan->on_host;
    auto* links = batch.links.reserve<id_index>(batch.ids);
    Key* keys = keys_.reserve<Key>(batch.ids + 1);
    auto* bins = bins_.reserve<id_index>(batch.ids);
    counts_.assign(plan.bins(), 0);
    id_index total = 0;
    for_each_slot(plan, [&](index_t slot, std::span<const id_index> features) {
      index_t count = 0;
      for (const id_index f : features) count += batch.first_ids[f + 1] - batch.first_ids[f];
      const feature_facts facts = plan.features[features[0]];
      const row_spread spread{plan.shards_of(slot)};
      const row_codes codes(spread);
      key_numbers<Key> numbers(cells_, count, codes.bound(facts.rows), keys, total);
      for (const id_index f : features) {
        const interval ids{batch.first_ids[f], batch.first_ids[f + 1]};
        if (facts.rows != 0) {
          numbers.number(batch.codes.as<id_index>() + ids.start, ids.size(), links + ids.start,
                         [](id_index code) { return code == no_id; });
        } else {
          numbers.number(batch.given_ids.as<Key>() + ids.start, ids.size(), links + ids.start,
                         [facts](Key id) { return facts.is_padding(id); });
        }
      }
      for (; total < numbers.next(); ++total) {
        const auto code = static_cast<id_index>(keys[total]);
        const index_t bin =
            plan.bin_of(slot, facts.rows != 0 ? codes.owner(code) : owner_of(keys[total], false, spread));
        if (facts.rows != 0) keys[total] = static_cast<Key>(codes.id(code));
        bins[total] = static_cast<id_index>(bin);
        ++counts_[bin];
      }
    });
    return counts_;
  }

  /// Fills the batch's keys and their rows' places.
  void place(batch_state& batch) {
    const piece_layout& pieces = batch.host_pieces;
    struct cursor {
      index_t key;
      index_t place;
      index_t width;
    };
    std::vector<cursor> cursors(pieces.plan.bins());
    for (index_t bin = 0; bin < std::ssize(cursors); ++bin) {
      cursors[bin] = {pieces[piece_layout::wanted_starts][bin], pieces[piece_layout::wanted_places][bin],
                      pieces.plan.slots[pieces.plan.slot_of(bin)].width};
    }
    const index_t total = batch.wanted();
    Key* keys = batch.keys.reserve<Key>(total);
    auto* rows = batch.key_rows.reserve<key_row>(total);
    for (index_t k = 0; k < total; ++k) {
      cursor& at = cursors[bins_.as<id_index>()[k]];
      keys[at.key++] = keys_.as<Key>()[k];
      rows[k] = key_row::of(at.place, at.width);
      at.place += at.width;
    }
  }

  void chain(const batch_state& batch) {
    const auto arrivals = arrival_arrays<Key>::of(batch);
    for (index_t slot = 0; slot < batch.host_pieces.plan.slot_count; ++slot) {
      const interval range = batch.host_pieces.arrivals_of(slot);
      const collection_plan& plan = *batch.plan;
      auto* found = bins_.reserve<id_index>(2 * range.size());
      id_index* latest = found + range.size();  // arrival of each key
      key_numbers<Key> numbers(cells_, range.size(), plan.tables[plan.on_host.slots[slot].table].rows,
                               keys_.reserve<Key>(range.size() + 1), 0);
      numbers.number(arrivals.keys + range.start, range.size(), found, [](Key /*key*/) { return false; });
      id_index seen = 0;
      for (index_t a = range.start; a < range.stop; ++a) {
        const id_index number = found[a - range.start];
        const auto arrival = static_cast<id_index>(a);
        const bool is_first = number == seen;
        latest[seen] = arrival;
        arrivals.next[latest[number]] = is_first ? no_id : arrival;
        arrivals.firsts[a] = is_first ? 0 : no_id;
        latest[number] = arrival;
        seen += is_first ? 1 : 0;
      }
    }
  }

 private:
  buffer cells_;
  buffer keys_;
  buffer bins_;
  std::vector<index_t> counts_;
};

}  // namespace meshax::detail
