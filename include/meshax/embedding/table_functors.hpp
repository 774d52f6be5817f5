#pragma once

// A table's functors for the ring. They do what its calls do, and also tell it of the batch as a whole.

#include <algorithm>
#include <span>
#include <string_view>
#include <type_traits>

#include <meshax/core/into.hpp>
#include <meshax/core/view.hpp>
#include <meshax/embedding/optimizers.hpp>
#include <meshax/embedding/table/admission_filter.hpp>
#include <meshax/lookup/id_gradients.hpp>
#include <meshax/lookup/table_push.hpp>
#include <meshax/primitives/move_rows.hpp>

namespace meshax::detail {

template <class Table, class Key, class Element, class Expected>
void require_ring_fits(const Table& table, index_t width, std::string_view call) {
  static_assert(std::is_same_v<Key, typename Table::key_type> && std::is_same_v<Element, Expected>,
                "meshax: an embedding_table takes a ring with its key type and its element type, and gradients that "
                "are summed as floats");
  require(width == table.width(), call, ": the ring's rows have width ", width, ", but the embedding table's have ",
          table.width());
}

/// It inserts the missing keys, unless `Table` is const.
template <class Table>
class table_reader {
 public:
  explicit table_reader(Table& table) : table_(&table) {}

  template <class Stream>
  void operator()(view<const typename Table::key_type, 1> keys, view<typename Table::value_type, 2> rows,
                  Stream /*stream*/) const {
    if constexpr (std::is_const_v<Table>) {
      table_->find(keys, into(rows));
    } else {
      table_->find_or_insert(keys, into(rows));
    }
  }

  void meet_ring(const ring_state& ring) const { table_->state_.meet_ring(ring, !std::is_const_v<Table>); }
  void expect_batch() const { table_->state_.expect_batch(); }

  template <class Key, class T>
  void accept(index_t width) const {
    require_ring_fits<Table, Key, T, typename Table::value_type>(*table_, width, "ring_lookup");
    table_->require_whole();
  }

  /// The row of each arrival, until the table next changes.
  picked_rows<const std::byte> rows_of(const arrived_keys& arrived, bool afresh) const {
    const auto find = [&](const typename Table::key_type* keys, index_t count, arrival_cause cause, id_index* entries) {
      if constexpr (std::is_const_v<Table>) {
        table_->state_.locate(keys, count, cause, entries);
      } else {
        table_->admit({keys, count}, cause, entries);
      }
    };
    const id_index* entries = table_->state_.entries_of(arrived, !std::is_const_v<Table>, afresh, find);
    return pick_rows<const std::byte>(table_->records(), entries);
  }

 private:
  Table* table_;
};

template <class Table>
class table_updater final : public table_step {
  using key = typename Table::key_type;

 public:
  using updated_table = Table;
  static constexpr bool whole_rows = row_rule<rule_of<typename Table::optimizer_type>>;

  explicit table_updater(Table& table) : table_(&table) {}

  template <class Stream>
  void operator()(view<const key, 1> keys, view<const float, 2> sums, Stream /*stream*/) const {
    table_->update(keys, sums);
  }

  void meet_ring(const ring_state& ring) const { table_->state_.meet_ring(ring, /*inserts=*/true); }

  /// Checks the arguments and the optimiser's settings, so that no leg's fault shows after another's step. Returns the
  /// table.
  template <class Key, class Sum>
  const void* accept(index_t width) const {
    require_ring_fits<Table, Key, Sum, float>(*table_, width, "ring_push");
    table_->require_whole();
    table_->next_rule();
    return table_;
  }

  /// The senders clip their gradients to this.
  float limit() const { return gradient_limit(table_->optimizer_); }

  bool has_room(std::span<const pushed_sums> legs) const override {
    bool known = true;
    for (const pushed_sums& leg : legs) known = known && (leg.table != table_ || table_->state_.has_all(leg.arrived));
    return known || table_->state_.has_room_for(count_in(legs, arrivals_of));
  }

  void require_room(std::span<const pushed_sums> legs) const override {
    const std::byte* keys = join(legs, arrivals_of, sizeof(key), table_->joined_keys_);
    table_->state_.require_room(reinterpret_cast<const key*>(keys), count_in(legs, arrivals_of));
  }

  const id_index* entries_of(const arrived_keys& arrived) const override {
    const bool known = table_->state_.has_all(arrived);
    const id_index* entries = table_reader<Table>(*table_).rows_of(arrived, /*afresh=*/false).picks;
    if (known) table_->state_.use_entries(entries, arrived.count);
    return entries;
  }

  void update_entries(const std::byte* keys, const id_index* entries, const float* sums, index_t count) const override {
    table_->update_entries({reinterpret_cast<const key*>(keys), count}, entries, nullptr, sums, unclipped);
  }

  /// The same as an outlet for sum_by_key, unless it needs whole rows.
  auto outlet_for(const std::byte* keys, const id_index* entries) const {
    return table_->record_update(reinterpret_cast<const key*>(keys), entries);
  }

  void finish_step(std::span<const pushed_sums> legs) const override {
    if (!std::ranges::find(legs, table_, &pushed_sums::table)->fused) {
      const std::byte* keys = join(legs, keys_of, sizeof(key), table_->joined_keys_);
      const std::byte* sums = join(legs, sums_of, table_->width() * sizeof(float), table_->joined_sums_);
      table_->update_keys({reinterpret_cast<const key*>(keys), count_in(legs, keys_of)},
                          reinterpret_cast<const float*>(sums), /*distinct=*/only_leg(legs, keys_of) != nullptr,
                          unclipped);
    }
    for (const pushed_sums& leg : legs) {
      if (leg.table == table_) table_->state_.order().release(leg.arrived.routing->lease);
    }
    table_->finish_step(count_in(legs, arrivals_of));
  }

  void break_off() const override { table_->half_stepped_ = true; }

 private:
  /// One of a leg's arrays.
  struct items {
    const std::byte* first;
    index_t count;
  };
  using array_of = items (*)(const pushed_sums&);

  static items arrivals_of(const pushed_sums& leg) { return {leg.arrived.keys, leg.arrived.count}; }
  static items keys_of(const pushed_sums& leg) { return {leg.keys, leg.count}; }
  static items sums_of(const pushed_sums& leg) { return {leg.sums, leg.count}; }

  index_t count_in(std::span<const pushed_sums> legs, array_of array) const {
    index_t count = 0;
    for (const pushed_sums& leg : legs) count += leg.table == table_ ? array(leg).count : 0;
    require(count <= most_ids, "ring_push: ", count, " keys come to one table, over the limit of ", most_ids);
    return count;
  }

  /// The leg that has all of this table's items, if one has.
  const pushed_sums* only_leg(std::span<const pushed_sums> legs, array_of array) const {
    const index_t count = count_in(legs, array);
    for (const pushed_sums& leg : legs) {
      if (leg.table == table_ && array(leg).count == count) return &leg;
    }
    return nullptr;
  }

  /// That array of each of this table's legs, one after the other.
  const std::byte* join(std::span<const pushed_sums> legs, array_of array, index_t item_bytes, buffer& joined) const {
    if (const pushed_sums* only = only_leg(legs, array)) return array(*only).first;
    auto* next = joined.reserve<std::byte>(count_in(legs, array) * item_bytes);
    for (const pushed_sums& leg : legs) {
      const items part = array(leg);
      if (leg.table != table_ || part.count == 0) continue;
      joined.backend()->copy_bytes(next, part.first, part.count * item_bytes);
      next += part.count * item_bytes;
    }
    return joined.data();
  }

  Table* table_;
};

}  // namespace meshax::detail
