#pragma once

// What a body has done that the types of its blocks do not show; array/replica_claims.hpp draws the conclusions. Notes
// are plain stores, so that a loop which makes them still vectorises.

#include <string_view>

#include <meshax/core/axis.hpp>
#include <meshax/core/config.hpp>

namespace meshax::detail {

class body_watch;

// Not std::uint64_t: the compiler would have to assume that a note changes a block's extents.
using note_bits = unsigned long long;

struct body_notes {
  note_bits learnt = 0;   // the axis_bits along which the body's own values may now differ
  note_bits sealed = 0;   // a bit for each block's mark, set while the block holds what a collective left there
  note_bits exposed = 0;  // the marks of blocks to which it has taken a writable pointer, which it may still have
  unsigned marks = 0;     // handed out so far
  body_watch* watch = nullptr;
};

MESHAX_DETAIL_SHARED_STATE inline body_notes& this_body() {
  thread_local body_notes notes;
  return notes;
}

/// A block's type knows its axes, but not their places in the mesh. Names that share a bit only cost a needless check.
constexpr note_bits axis_bit(std::string_view name) {
  unsigned hash = 0;
  for (const char c : name) hash = hash * 31 + static_cast<unsigned char>(c);
  return note_bits{1} << hash % 64;
}

template <class... Axes>
constexpr note_bits axis_bits(axes<Axes...> /*list*/) {
  return (note_bits{0} | ... | axis_bit(Axes::name()));
}

/// The body has got hold of a value that may differ along these axes.
template <class Axes>
void note_learnt() {
  constexpr note_bits bits = axis_bits(Axes{});
  this_body().learnt |= bits;
}

}  // namespace meshax::detail
