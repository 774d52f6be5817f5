#pragma once

// A run of neighbouring elements of one array, which a thread moves with one access and holds in registers.

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <meshax/core/group.hpp>
#include <meshax/core/half.hpp>
#include <meshax/core/layout.hpp>
#include <meshax/core/word.hpp>
#include <meshax/map/operand.hpp>

namespace meshax::detail {

template <std::size_t Bytes>
using word_of_size = std::conditional_t<
    Bytes == 16, word16,
    std::conditional_t<
        Bytes == 8, std::uint64_t,
        std::conditional_t<Bytes == 4, std::uint32_t, std::conditional_t<Bytes == 2, std::uint16_t, std::uint8_t>>>>;

/// The word that begins `offset` bytes into `low`, and goes on in `high`.
template <class Word>
MESHAX_DEVICE Word word_between(Word low, Word high, unsigned offset) {
  if constexpr (sizeof(Word) == 16) {
    struct halves {
      std::uint64_t low, high;
    };
    const auto first = same_bits<halves>(low);
    const auto second = same_bits<halves>(high);
    const bool late = offset >= 8;
    const std::uint64_t a = late ? first.high : first.low;
    const std::uint64_t b = late ? second.low : first.high;
    const std::uint64_t c = late ? second.high : second.low;
    return same_bits<Word>(halves{word_between(a, b, offset % 8), word_between(b, c, offset % 8)});
  } else {
    // Two shifts, since one by the whole width is undefined.
    return static_cast<Word>(low >> 8 * offset | high << 1 << (8 * (sizeof(Word) - offset) - 1));
  }
}

struct run_place {
  int place;
};

/// An element, and its place in its run.
template <int Depth>
struct run_index : nest_index<Depth>, run_place {};

template <class T, int Length>
struct held_run {
  using element_type = T;
  using word = word_of_size<Length * sizeof(T)>;
  static constexpr int rank = 0;

  T* home;
  alignas(word) mutable unsigned char bytes[sizeof(word)] = {};

  MESHAX_DEVICE held_run(T* first, word value) : home(first) { memcpy(bytes, &value, sizeof(word)); }

  MESHAX_HOST_DEVICE T* address(run_place index) const { return reinterpret_cast<T*>(bytes) + index.place; }
  MESHAX_HOST_DEVICE T& at(run_place index) const { return *address(index); }

  MESHAX_HOST_DEVICE void store() const {
    word value;
    memcpy(&value, bytes, sizeof(word));
    *reinterpret_cast<word*>(home) = value;
  }
};

/// For with_arrays, on the inputs. Every lane of a warp makes the call, and those with `whole` runs get them.
template <int Length, int Depth, class Warp>
struct input_runs {
  nest_index<Depth> index;
  bool whole;
  bool straddles;     ///< whether a run may lie in two words; the same for the warp
  bool next_follows;  ///< whether the next lane loads the next run
  Warp warp;

  /// The run goes from `first` up to `end`, within `row`. Runs may straddle words if there is a `margin`, which
  /// keeps those words within the row.
  MESHAX_DEVICE input_runs(Warp lanes, const nest_index<Depth>& first, index_t end, interval row, int margin)
      : index(first),
        whole(end - first.at[Depth - 1] == Length && end - Length - margin >= row.start && end + margin <= row.stop),
        straddles(margin != 0),
        next_follows(end + Length + margin <= row.stop && lanes.rank() + 1 < warp_threads),
        warp(lanes) {}

  template <class Array>
  MESHAX_DEVICE auto operator()(const Array& array) const {
    if constexpr (Array::step_kind == stepping::still) {
      return array;
    } else {
      using run = held_run<typename Array::element_type, Length>;
      using word = typename run::word;
      const auto* first = reinterpret_cast<const std::byte*>(array.address(index));
      const auto offset = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(first) % sizeof(word));
      const auto* words = reinterpret_cast<const word*>(first - offset);
      word value{};
      if (whole) value = words[0];
      if (straddles) {
        word own{};
        if (whole && !next_follows && offset != 0) own = words[1];
        const word next = warp.shuffle(value, warp.rank() + 1);
        value = word_between(value, next_follows ? next : own, offset);
      }
      return run(nullptr, value);
    }
  }
};

/// For with_arrays, on the outputs. The compiler drops the load of a run that the function only overwrites.
template <int Length, int Depth, bool Loads>
struct output_runs {
  nest_index<Depth> index;

  template <class Array>
  MESHAX_DEVICE auto operator()(const Array& array) const {
    using run = held_run<typename Array::element_type, Length>;
    using word = typename run::word;
    auto* first = array.address(index);
    return run(first, Loads ? *reinterpret_cast<const word*>(first) : word{});
  }
};

/// For each_array, on those outputs.
struct store_runs {
  template <class Run>
  MESHAX_HOST_DEVICE void operator()(const Run& run) const {
    run.store();
  }
};

}  // namespace meshax::detail
