#pragma once

// Which keys are evicted or expire. Finding them takes work in proportion to their number.
//
// A hand goes round the hashes, and the lowest ranks among the keys that it passes go. Ties are broken by a hash of the
// key. So the choice depends neither on where the entries lie, nor on the size of the index, nor on the order in which
// a GPU's threads run.

#include <bit>
#include <cstdint>

#include <meshax/embedding/table/table_arrays.hpp>

namespace meshax::detail {

/// The keys to look at, in groups that each give up their own share. A group is some granules, which are ranges of
/// hashes. Those that follow each other lie far apart, so that the keys that go do not crowd another table's index.
struct key_window {
  static constexpr index_t group_keys = 2048;
  static constexpr index_t granule_keys = 64;  // to twice as many

  std::uint64_t hand = 0;  // the first granule
  index_t groups = 1;
  index_t granules = 0;  // in a group; none if the one group is the whole table
  int granule_bits = 0;

  /// For about `wanted` of `size` keys, or all of them if they are few.
  static key_window of(std::uint64_t hand, index_t wanted, index_t size) {
    if (size <= 2 * group_keys) return {hand};
    const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size / granule_keys))) - 1;
    const key_window some{hand, ceil_div(wanted, group_keys), ceil_div(group_keys << bits, size), bits};
    return some.groups * some.granules < index_t{1} << bits ? some : key_window{hand};
  }

  MESHAX_HOST_DEVICE bool is_whole() const { return granules == 0; }
  std::uint64_t next_hand() const { return hand + groups * granules; }

  MESHAX_HOST_DEVICE std::uint64_t granule_hashes() const { return all_hashes >> granule_bits; }
  MESHAX_HOST_DEVICE std::uint64_t first_hash(index_t group, index_t granule) const {
    const std::uint64_t stride = (std::uint64_t{0x9e3779b9} >> (32 - granule_bits)) | 1;
    return (hand + group * granules + granule) * stride * granule_hashes() % all_hashes;
  }
};

/// One table's part in a removal.
template <class Key>
struct removal {
  static constexpr std::uint64_t stays = ~std::uint64_t{0};

  table_arrays<Key> table;
  index_t size;
  index_t quota;  // the most keys to choose
  key_window window{};
  std::int32_t life = 0;  // if not zero, only keys that have been idle for more steps may go
  id_index by_frequency = 0;

  // The remover fills these in.
  index_t first_group = 0;
  index_t first = 0;  // place in its list
  index_t found = 0;

  /// Ages past this are all the same.
  MESHAX_HOST_DEVICE std::uint64_t oldest() const { return table.uses.now < all_hashes ? table.uses.now : all_hashes; }
  MESHAX_HOST_DEVICE std::uint64_t rank_bound() const {
    return oldest() * (by_frequency == 0 ? 1 : key_tally::most_calls + 1);
  }

  MESHAX_HOST_DEVICE std::uint64_t rank(id_index entry) const {
    const key_uses& uses = table.uses;
    const std::uint64_t* use = uses.words(entry);
    if (use[0] >= uses.now || (life != 0 && key_tally{use[1]}.steps_until(uses.step) <= life)) return stays;
    const std::uint64_t age = uses.now - use[0];
    const std::uint64_t recency = age < oldest() ? oldest() - age : 0;
    return by_frequency == 0 ? recency : key_tally{use[1]}.calls(uses.era) * oldest() + recency;
  }

  /// How many of a group's `free` keys go. An eviction leaves the younger half, and if need be looks at all keys.
  MESHAX_HOST_DEVICE index_t share(index_t group, index_t free) const {
    const index_t even = quota / window.groups + (group < quota % window.groups ? 1 : 0);
    return lesser(even, life != 0 || window.is_whole() ? free : free / 2);
  }
};

}  // namespace meshax::detail
