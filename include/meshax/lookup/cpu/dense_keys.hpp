#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

/// On a CPU, numbers the distinct keys of a batch whose ids lie close together, as row numbers do, with a bit for each
/// key of their range. That is faster than hashing, and leaves the keys in ascending order, in which a table that
/// stores its rows by key misses the TLB far less.
template <class Key>
class dense_keys {
 public:
  /// `number` may write this many keys past the last.
  static constexpr index_t slack = 4;

  /// Keeps the low bits of each id in `numbers`, so that the ids themselves are read only once.
  dense_keys(const Key* ids, index_t count, id_index* numbers) : count_(count), numbers_(numbers) {
    if (count == 0) return;
    const word most_words = word_of(lesser(count / 2, no_id / bits));
    constexpr index_t tile = 1024;
    Key least = ids[0];
    Key most = least;
    for (index_t first = 0; first < count; first += tile) {
      for (index_t i = first, stop = lesser(first + tile, count); i < stop; ++i) {
        const Key id = ids[i];
        least = id < least ? id : least;
        most = id > most ? id : most;
        numbers[i] = static_cast<id_index>(id);
      }
      if ((word_of(most) - word_of(least)) / bits >= most_words) return;
    }
    least_ = word_of(least);
    words_ = static_cast<index_t>((word_of(most) - least_) / bits) + 1;
  }

  bool suits() const { return words_ != 0; }

  /// Writes the keys and each id's number, and returns the count of keys. `memory` has two cells for each id.
  index_t number(id_index* memory, Key* keys) const {
    id_index* numbers = numbers_;
    const index_t count = count_;
    const index_t words = words_;
    const word least = least_;
    auto* present = reinterpret_cast<word*>(memory);
    id_index* before = memory + 2 * words;  // the keys in earlier words
    std::memset(present, 0, words * sizeof(word));
    for (index_t i = 0; i < count; ++i) {
      const id_index at = numbers[i] - static_cast<id_index>(least);
      present[at / bits] |= word{1} << at % bits;
    }

    index_t found = 0;
    for (index_t w = 0; w < words; ++w) {
      before[w] = static_cast<id_index>(found);
      word rest = present[w];
      Key* next = keys + found;
      found += ones_in(rest);
      // Several at a time, present or not, so that most words take the same branch.
      do {
        for (index_t j = 0; j < slack; ++j, rest &= rest - 1)
          *next++ = static_cast<Key>(least + word_of(w * bits + std::countr_zero(rest | word{1} << (bits - 1))));
      } while (rest != 0);
    }

    for (index_t i = 0; i < count; ++i) {
      const id_index at = numbers[i] - static_cast<id_index>(least);
      numbers[i] = before[at / bits] + ones_in(present[at / bits] & ((word{1} << at % bits) - 1));
    }
    return found;
  }

 private:
  using word = std::uint64_t;
  static constexpr id_index bits = 64;

  /// Differences of these are right for signed keys too.
  template <class Integer>
  static word word_of(Integer value) {
    return static_cast<word>(value);
  }

  static id_index ones_in(word x) {
#if defined(__x86_64__) && !defined(__POPCNT__)
    // There, std::popcount is a call into the compiler's library.
    x -= x >> 1 & 0x5555'5555'5555'5555;
    x = (x & 0x3333'3333'3333'3333) + (x >> 2 & 0x3333'3333'3333'3333);
    return static_cast<id_index>(((x + (x >> 4)) & 0x0f0f'0f0f'0f0f'0f0f) * 0x0101'0101'0101'0101 >> 56);
#else
    return static_cast<id_index>(std::popcount(x));
#endif
  }

  index_t count_;
  id_index* numbers_;
  word least_ = 0;
  index_t words_ = 0;
};

}  // namespace meshax::detail
