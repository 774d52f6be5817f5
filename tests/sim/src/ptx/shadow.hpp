#pragma once

// The last accesses that kernels made to each byte of some memory. Of the reads, and of the writes, it keeps the two
// that lie furthest apart, so a later access that races with any within a warp, a block or a grid races with one of
// them.

#include <unordered_map>

#include "ordering.hpp"

namespace sim::ptx {

class shadow {
 public:
  /// Notes an aligned access of at most 32 bytes. Returns one that it races with, whose clock is zero if there is none.
  access note(std::size_t offset, std::size_t bytes, const access& now, const warp_order& order);
  /// The same for a copy, a fill or a free, which is not noted.
  access check(std::size_t begin, std::size_t end, bool writes, const detail::operation& op) const;

  std::unordered_map<std::size_t, released_knowledge> released;  ///< by offset

 private:
  static constexpr std::size_t page_bytes = 512;

  /// A cell is as wide as the narrowest access to its page so far. A plane is empty until a cell needs it.
  struct page {
    void narrow_to(int new_shift);
    void keep(std::size_t first_plane, std::size_t cell, const access& now, const warp_order& order);

    int shift = 5;
    std::array<std::vector<access>, 4> planes;  ///< two of writes, then two of reads
  };

  std::vector<std::unique_ptr<page>> pages_;
};

}  // namespace sim::ptx
