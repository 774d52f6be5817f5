#pragma once

// On a CPU, numbers a table's keys in the order in which they first come. That puts the frequent ones side by side.

#include <algorithm>
#include <memory>
#include <span>

#include <meshax/core/layout.hpp>
#include <meshax/embedding/collection/cpu/dense_numbers.hpp>
#include <meshax/embedding/collection/cpu/sparse_numbers.hpp>

namespace meshax::detail {

template <class Key>
class key_numbers {
 public:
  explicit key_numbers(const std::shared_ptr<device_backend>& backend) : cells_(backend) {}

  /// A list for `count` keys has spare places before its first and after its last.
  static constexpr index_t room_for(index_t count) { return count + 2; }
  static Key* list_in(Key* room) {
    room[0] = 0;
    return room + 1;
  }

  /// After this, numbering up to `count` keys allocates nothing.
  void prepare(index_t count) {
    cells_.reserve<id_index>(greater(dense_numbers<Key>::cells_for(count), sparse_numbers<Key>::cells_for(count)));
  }

  /// Fills those `ranges` of `numbers`, and lists the distinct keys from `keys[first]` on, in a list from list_in.
  /// Those that equal `*skipped`, unless that is null, get no_id. Returns the next number.
  template <class Given>
  id_index number(const Given* given, std::span<const interval> ranges, const Key* skipped, id_index* numbers,
                  Key* keys, id_index first) {
    index_t count = 0;
    for (const interval& range : ranges) count += range.size();
    dense_numbers<Key> dense(cells_, count, keys, first);
    const auto is_dense = [&](const interval& range) {
      return dense.number(given + range.start, range.size(), numbers + range.start, skipped);
    };
    if (std::all_of(ranges.begin(), ranges.end(), is_dense)) return dense.next();
    sparse_numbers<Key> sparse(cells_, count, keys, first);
    for (const interval& range : ranges)
      sparse.number(given + range.start, range.size(), numbers + range.start, skipped);
    return sparse.next();
  }

 private:
  buffer cells_;
};

}  // namespace meshax::detail
