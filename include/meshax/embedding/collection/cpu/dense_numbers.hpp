#pragma once

// On a CPU, numbers keys that are small beside their count, as row numbers are. They index an array, and need no hash.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include <meshax/embedding/collection/cpu/list_where.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

/// Key k has the *cell* k + 1, and padding has cell 0.
template <class Key>
class dense_numbers {
 public:
  /// For `count` keys. The distinct ones are listed from `keys[first]` on, in a list from key_numbers::list_in.
  dense_numbers(buffer& scratch, index_t count, Key* keys, id_index first)
      : keys_(keys), next_(first), limit_(cells_for(count) - 1), cells_(scratch.reserve<id_index>(cells_for(count))) {}

  /// Past the size of a cache, an array is no better than a hash table.
  static index_t cells_for(index_t count) { return lesser(16 * count, index_t{1} << 22) + 1; }

  id_index next() const { return next_; }

  /// Those that equal `*skipped`, unless that is null, get no_id. Gives up and returns false if a key is too large.
  template <class Given>
  [[gnu::noinline]] bool number(const Given* given, index_t count, id_index* numbers, const Key* skipped) {
    for (index_t first = 0; first < count; first += run) {
      const index_t size = lesser(run, count - first);
      id_index homes[run];
      const std::uint64_t greatest = skipped == nullptr ? to_cells<false>(given + first, size, Key{}, homes)
                                                        : to_cells<true>(given + first, size, *skipped, homes);
      if (greatest >= static_cast<std::uint64_t>(limit_)) return false;
      if (const auto needed = static_cast<index_t>(greatest) + 2; needed > cleared_) {
        std::fill(cells_ + cleared_, cells_ + needed, no_id);
        cleared_ = needed;
      }
      const index_t beyond = lesser(run, count - first - size);
      id_index* to = numbers + first;
      const id_index* cells = cells_;
      for_each_fetching(size, [&](index_t i) { to[i] = cells[homes[i]]; }, given + first + beyond, to + beyond);
      number_new(homes, size, to);
    }
    return true;
  }

 private:
  static constexpr index_t run = 512;

  void number_new(const id_index* homes, index_t count, id_index* numbers) {
    id_index* cells = cells_;
    Key* keys = keys_;
    id_index next = next_;
    id_index missed[run];
    const index_t left = list_where(count, missed, [=](index_t i) {
      return (static_cast<int>(numbers[i] == no_id) & static_cast<int>(homes[i] != 0)) != 0;
    });
    for (index_t k = 0; k < left; ++k) {
      const id_index i = missed[k];
      const id_index home = homes[i];
      const id_index held = cells[home];
      keys[next] = static_cast<Key>(home - 1);
      numbers[i] = cells[home] = std::min(held, next);
      next += static_cast<id_index>(held == no_id);
    }
    next_ = next;
  }

  /// Returns the greatest key. As an unsigned number, a negative one is too large.
  template <bool Skips, class Given>
  static std::uint64_t to_cells(const Given* __restrict given, index_t count, Key skipped, id_index* __restrict to) {
    using bits = std::make_unsigned_t<std::conditional_t<(sizeof(Given) < sizeof(Key)), Given, Key>>;
    bits greatest = 0;
    for (index_t i = 0; i < count; ++i) {
      const bool skips = Skips && static_cast<Key>(given[i]) == skipped;
      greatest = std::max(greatest, skips ? bits{0} : static_cast<bits>(given[i]));
      to[i] = skips ? 0 : static_cast<id_index>(given[i]) + 1;
    }
    return greatest;
  }

  Key* keys_;
  id_index next_;
  index_t limit_;
  id_index* cells_;
  index_t cleared_ = 0;  // cells
};

}  // namespace meshax::detail
