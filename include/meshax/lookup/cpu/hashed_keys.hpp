#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include <meshax/primitives/claim_key.hpp>

namespace meshax::detail {

/// On a CPU, numbers the distinct keys of any batch, as they appear.
///
/// The table has open addressing. A slot is one word, so that it stays in cache: a key's number, under a tag of as many
/// bits of its hash as fit. Ids go through in tiles, and each pass over a tile fetches what the next one needs. Whether
/// an id is new never decides a branch.
template <class Key>
class hashed_keys {
 public:
  static index_t slots_for(index_t keys) { return lesser(3 * keys + 4 * tile, no_id); }

  /// `keys` has room for every id.
  hashed_keys(id_index* slots, index_t size, Key* keys)
      : slots_(slots), size_(static_cast<id_index>(size)), keys_(keys) {}

  /// Writes each id's number. Returns the count of keys, or -1 if the table got crowded.
  index_t number(const Key* ids, index_t count, id_index* numbers) const {
    // Clearing the slots also brings them into cache, faster than probes would.
    std::memset(slots_, 0xff, size_ * sizeof(id_index));
    hashed_keys table = *this;  // no store can change a local copy, so its members stay in registers
    table.mask_ = static_cast<id_index>(std::bit_ceil(static_cast<std::uint64_t>(lesser(count, size_)) + 1) - 1);
    for (index_t first = 0; first < count; first += tile) {
      if (table.found_ > index_t{size_} * 2 / 3) return -1;
      table.number_tile(ids + first, count - first, numbers + first);
    }
    return table.found_;
  }

 private:
  static constexpr index_t tile = 256;
  static constexpr index_t ahead = 32;
  // The non-temporal hint helps on AMD's cores, which alone have SSE4a. On Skylake it makes routing a third slower.
#ifdef __SSE4A__
  static constexpr int used_once = 0;
#else
  static constexpr int used_once = 3;
#endif

  [[gnu::always_inline]] void number_tile(const Key* ids, index_t left, id_index* numbers) {
    const index_t length = lesser(tile, left);
    const index_t hashed = lesser(tile + ahead, left);
    id_index homes[tile + ahead];
    id_index tags[tile + ahead];
    for (index_t j = 0; j < hashed; ++j) {
      const id_index hash = table_slot(ids[j], 32);
      homes[j] = static_cast<id_index>(std::uint64_t{hash} * size_ >> 32);
      tags[j] = hash * (mask_ + 1);
    }
    std::fill(homes + hashed, homes + length + ahead, 0);
    // These pass through once, and should not push the table out of the cache.
    for (index_t j = 2 * tile; j < lesser(3 * tile, left); j += 8) {
      __builtin_prefetch(ids + j, 0, used_once);
      __builtin_prefetch(numbers + j - tile, 0, used_once);
    }

    // Most ids repeat a key that lies in its home slot, so a tag that matches there is a good guess.
    id_index guesses[tile];
    id_index missed[tile];
    index_t misses = 0;
    for (index_t j = 0; j < length; ++j) {
      __builtin_prefetch(slots_ + homes[j + ahead]);
      const id_index guess = guesses[j] = slots_[homes[j]] ^ tags[j];
      missed[misses] = static_cast<id_index>(j);
      misses += guess >= mask_ ? 1 : 0;
      __builtin_prefetch(keys_ + std::min(guess, found_));
    }
    for (index_t m = 0; m < misses; ++m) {
      const id_index j = missed[m];
      guesses[j] = number_of(ids[j], homes[j], tags[j]);
    }
    for (index_t j = 0; j < length; ++j) {
      id_index number = guesses[j];
      if (keys_[number] != ids[j]) [[unlikely]]
        number = number_of(ids[j], homes[j], tags[j]);
      numbers[j] = number;
    }
  }

  /// Adds the key if it is new.
  [[gnu::always_inline]] id_index number_of(Key key, id_index at, id_index tag) {
    for (; slots_[at] != no_id; at = at + 1 == size_ ? 0 : at + 1) [[unlikely]] {
      const id_index number = slots_[at] ^ tag;
      if (number < mask_ && keys_[number] == key) return number;
    }
    slots_[at] = tag | found_;
    keys_[found_] = key;
    return found_++;
  }

  id_index* slots_;
  id_index size_;
  Key* keys_;
  id_index mask_ = 0;  // the bits under the tag; all of them are set only in a free slot
  id_index found_ = 0;
};

}  // namespace meshax::detail
