#pragma once

// A table's functors for the ring. They do what its calls do, and also tell it of the batch as a whole.

#include <span>
#include <type_traits>

#include <meshax/core/into.hpp>
#include <meshax/core/view.hpp>
#include <meshax/embedding/optimizers.hpp>
#include <meshax/lookup/table_push.hpp>

namespace meshax::detail {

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
  void expect_batch() const { table_->state_.expect_batch(!std::is_const_v<Table>); }

 private:
  Table* table_;
};

/// ring_push calls `accept` for each leg, and then `require_room` and `step` once for each table.
template <class Table>
class table_updater {
  using key = typename Table::key_type;

 public:
  using updated_table = Table;

  explicit table_updater(Table& table) : table_(&table) {}

  template <class Stream>
  void operator()(view<const key, 1> keys, view<const float, 2> sums, Stream /*stream*/) const {
    table_->update(keys, sums);
  }

  void meet_ring(const ring_state& ring) const { table_->state_.meet_ring(ring, /*inserts=*/true); }

  /// Checks the arguments and the optimiser's settings, so that no leg's fault shows after another's step.
  template <class Keys, class Sums>
  pushed_sums accept(Keys keys, Sums sums) const {
    rule_at(table_->optimizer(), table_->known_steps() + 1);
    const auto given = table_->template keys_in<const key>("update", keys);
    return {.table = table_,
            .capped = table_->options().max_bytes != 0,
            .keys = as_bytes(given.first),
            .sums = table_->template matrix_in<const float>("update", "gradients", sums, given.count, table_->width()),
            .count = given.count};
  }

  void require_room(std::span<const pushed_sums> legs) const {
    const index_t count = key_count(legs);
    if (!table_->state_.has_room_for(count)) table_->state_.require_room(keys_of(legs), count);
  }

  void step(std::span<const pushed_sums> legs) const {
    const float* sums = join(legs, &pushed_sums::sums, table_->width(), table_->joined_sums_);
    table_->step({keys_of(legs), key_count(legs)}, sums, /*distinct=*/only_leg(legs) != nullptr);
    for (const pushed_sums& leg : legs) {
      if (leg.table == table_) table_->state_.release(leg.routing->lease);
    }
  }

 private:
  index_t key_count(std::span<const pushed_sums> legs) const {
    index_t count = 0;
    for (const pushed_sums& leg : legs) count += leg.table == table_ ? leg.count : 0;
    require(count <= most_ids, "ring_push: ", count, " keys come to one table, over the limit of ", most_ids);
    return count;
  }

  /// The leg that has all of this table's keys, if one has.
  const pushed_sums* only_leg(std::span<const pushed_sums> legs) const {
    const index_t count = key_count(legs);
    for (const pushed_sums& leg : legs) {
      if (leg.table == table_ && leg.count == count) return &leg;
    }
    return nullptr;
  }

  /// One array of each of this table's legs after the other. They have `length` elements for each key.
  template <class T>
  const T* join(std::span<const pushed_sums> legs, const T* pushed_sums::* array, index_t length,
                buffer& joined) const {
    if (const pushed_sums* only = only_leg(legs)) return only->*array;
    T* next = joined.reserve<T>(key_count(legs) * length);
    for (const pushed_sums& leg : legs) {
      if (leg.table != table_ || leg.count == 0) continue;
      joined.backend()->copy_bytes(as_bytes(next), as_bytes(leg.*array), leg.count * length * sizeof(T));
      next += leg.count * length;
    }
    return joined.as<T>();
  }

  const key* keys_of(std::span<const pushed_sums> legs) const {
    return reinterpret_cast<const key*>(join(legs, &pushed_sums::keys, sizeof(key), table_->joined_keys_));
  }

  Table* table_;
};

}  // namespace meshax::detail
