#pragma once

// On a CPU, numbers keys of any size, through a hash table. No branch depends on whether a key is new.

#include <algorithm>
#include <bit>
#include <cstdint>

#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/primitives/claim_key.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

template <class Key>
class sparse_numbers {
 public:
  /// For `count` keys. The distinct ones are listed from `keys[first]` on, in a list from key_numbers::list_in.
  sparse_numbers(buffer& scratch, index_t count, Key* keys, id_index first)
      : keys_(keys),
        first_(first),
        next_(first),
        most_cells_(cells_for(count)),
        cells_(scratch.reserve<id_index>(most_cells_)) {
    start_with(lesser(most_cells_, first_cells));
  }

  static index_t cells_for(index_t count) { return static_cast<index_t>(std::bit_ceil<std::uint64_t>(2 * count + 2)); }

  id_index next() const { return next_; }

  /// Those that equal `*skipped`, unless that is null, get no_id.
  template <class Given>
  void number(const Given* given, index_t count, id_index* numbers, const Key* skipped) {
    for (index_t first = 0; first < count; first += run) {
      const index_t size = lesser(run, count - first);
      const index_t beyond = lesser(run, count - first - size);
      if (skipped == nullptr) {
        number_run(given + first, size, beyond, numbers + first);
        continue;
      }
      id_index places[run];
      id_index found[run];
      Key kept[run];
      const Key skip = *skipped;
      const index_t left =
          list_where(size, places, [&](index_t k) { return static_cast<Key>(given[first + k]) != skip; });
      for (index_t k = 0; k < left; ++k) kept[k] = static_cast<Key>(given[first + places[k]]);
      if (left > 0) number_run(&kept[0], left, 0, &found[0]);
      std::fill_n(numbers + first, size, no_id);
      for (index_t k = 0; k < left; ++k) numbers[first + places[k]] = found[k];
    }
  }

 private:
  static constexpr index_t run = 512;
  static constexpr index_t first_cells = 1 << 16;  // They grow with the distinct keys, to stay in the cache.

  void start_with(index_t cells) {
    cell_count_ = cells;
    std::fill_n(cells_, cells, no_id);
  }

  int bits() const { return std::countr_zero(static_cast<std::uint64_t>(cell_count_)); }

  /// Only the look at each key's home does not vectorise, so it has a loop of its own. Then the rest are placed. The
  /// keys that are `beyond` these are fetched meanwhile.
  template <class Given>
  [[gnu::noinline]] void number_run(const Given* given, index_t count, index_t beyond, id_index* numbers) {
    if (cell_count_ < most_cells_ && 8 * (next_ - first_ + count) > cell_count_) grow();
    id_index* cells = cells_;
    Key* keys = keys_;
    id_index next = next_;
    const int width = bits();
    id_index homes[run];
    for (index_t i = 0; i < count; ++i) homes[i] = table_slot(static_cast<Key>(given[i]), width);
    Key at_home[run];
    const auto look = [&](index_t i) {
      const index_t found = static_cast<std::int32_t>(cells[homes[i]]);  // -1 for no_id
      numbers[i] = static_cast<id_index>(found);
      at_home[i] = keys[found];
    };
    for_each_fetching(count, look, given + beyond, numbers + beyond);
    id_index missed[run];
    const index_t left = list_where(count, missed, [&](index_t i) {
      return (static_cast<int>(numbers[i] == no_id) | static_cast<int>(at_home[i] != static_cast<Key>(given[i]))) != 0;
    });
    const index_t mask = cell_count_ - 1;
    for (index_t k = 0; k < left; ++k) {
      const id_index i = missed[k];
      const auto key = keys[next] = static_cast<Key>(given[i]);
      index_t cell = homes[i];
      while (keys[std::min(cells[cell], next)] != key) cell = (cell + 1) & mask;
      const id_index held = cells[cell];
      numbers[i] = cells[cell] = std::min(held, next);
      next += static_cast<id_index>(held == no_id);
    }
    next_ = next;
  }

  /// The earliest keys, which tend to be the most frequent, keep their homes.
  void grow() {
    start_with(lesser(most_cells_, 4 * cell_count_));
    const int width = bits();
    for (id_index number = first_; number < next_; ++number) {
      index_t cell = table_slot(keys_[number], width);
      while (cells_[cell] != no_id) cell = (cell + 1) & (cell_count_ - 1);
      cells_[cell] = number;
    }
  }

  Key* keys_;
  id_index first_;
  id_index next_;
  index_t most_cells_;
  id_index* cells_;
  index_t cell_count_ = 0;
};

}  // namespace meshax::detail
