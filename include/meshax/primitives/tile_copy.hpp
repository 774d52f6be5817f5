#pragma once

// A block of threads copies neighbouring rows between device memory and shared memory. It moves 16-byte words, wherever
// the rows begin and end.

#include <cstddef>
#include <cstdint>

#include <meshax/core/config.hpp>
#include <meshax/core/word.hpp>
#include <meshax/primitives/unroll.hpp>

namespace meshax::detail {

/// Where the rows of one array lie in shared memory. Padding lets threads read the same column of their own rows from
/// different banks. Padded rows must begin at multiples of 4 bytes.
struct tile_layout {
  unsigned start = 0;  ///< congruent to the first row's address, modulo 16
  unsigned row_bytes = 0;
  unsigned padding = 0;     ///< after each row
  unsigned reciprocal = 0;  ///< 2^32 / row_bytes, rounded up, if there is padding

  MESHAX_HOST_DEVICE unsigned place_of_row(unsigned row) const { return start + row * (row_bytes + padding); }

  MESHAX_HOST_DEVICE unsigned place_of_byte(unsigned offset) const {
    return start + offset + padding * static_cast<unsigned>(std::uint64_t{offset} * reciprocal >> 32);
  }
};

/// One thread's part in copying `bytes` at `memory`. The block has at least 32 threads, and synchronises itself.
class tile_copy {
 public:
  template <class Block>
  MESHAX_DEVICE tile_copy(const Block& block, std::byte* memory, unsigned bytes, std::byte* shared, tile_layout layout)
      : memory_(memory), shared_(shared), layout_(layout), stride_(word * block.size()) {
    const unsigned rank = block.rank();
    const auto to_word = static_cast<unsigned>(-reinterpret_cast<std::uintptr_t>(memory) % word);
    const unsigned head = to_word < bytes ? to_word : bytes;
    first_ = head + word * rank;
    stop_ = head + (bytes - head) / word * word;
    // The bytes outside whole words get a thread each.
    odd_byte_ = rank < word ? rank : stop_ + rank - word;
    has_odd_byte_ = odd_byte_ < (rank < word ? head : bytes);
  }

  MESHAX_DEVICE void load() const {
    constexpr unsigned together = 4;
    MESHAX_DETAIL_ROLLED
    for (unsigned offset = first_; offset < stop_; offset += together * stride_) {
      word16 words[together] = {};
      MESHAX_DETAIL_UNROLLED
      for (unsigned k = 0; k < together; ++k) {
        if (offset + k * stride_ < stop_) words[k] = in_memory(offset + k * stride_);
      }
      MESHAX_DETAIL_UNROLLED
      for (unsigned k = 0; k < together; ++k) {
        if (offset + k * stride_ < stop_) put(offset + k * stride_, words[k]);
      }
    }
    if (has_odd_byte_) in_tile<std::byte>(odd_byte_) = memory_[odd_byte_];
  }

  MESHAX_DEVICE void store() const {
    MESHAX_DETAIL_ROLLED
    for (unsigned offset = first_; offset < stop_; offset += stride_) in_memory(offset) = get(offset);
    if (has_odd_byte_) memory_[odd_byte_] = in_tile<std::byte>(odd_byte_);
  }

 private:
  static constexpr unsigned word = sizeof(word16);

  MESHAX_DEVICE word16& in_memory(unsigned offset) const { return *reinterpret_cast<word16*>(memory_ + offset); }

  template <class T = std::uint32_t>
  MESHAX_DEVICE T& in_tile(unsigned offset) const {
    return *reinterpret_cast<T*>(shared_ + layout_.place_of_byte(offset));
  }

  MESHAX_DEVICE void put(unsigned offset, word16 value) const {
    if (layout_.padding == 0) {
      in_tile<word16>(offset) = value;
    } else {
      in_tile(offset) = value.x;
      in_tile(offset + 4) = value.y;
      in_tile(offset + 8) = value.z;
      in_tile(offset + 12) = value.w;
    }
  }

  MESHAX_DEVICE word16 get(unsigned offset) const {
    if (layout_.padding == 0) return in_tile<word16>(offset);
    return {in_tile(offset), in_tile(offset + 4), in_tile(offset + 8), in_tile(offset + 12)};
  }

  std::byte* memory_;
  std::byte* shared_;
  tile_layout layout_;
  unsigned stride_;
  unsigned first_ = 0;
  unsigned stop_ = 0;
  unsigned odd_byte_ = 0;
  bool has_odd_byte_ = false;
};

}  // namespace meshax::detail
