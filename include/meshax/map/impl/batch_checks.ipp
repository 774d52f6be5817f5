#pragma once

#include <meshax/map/batch_checks.hpp>

namespace meshax::detail {

void batch_size::note(index_t extent, int position) {
  if (size < 0) *this = {extent, position};
  if (size == extent) return;
  fail("vmap: the mapped sizes differ: ", argument < 0 ? "map_options::size" : concat("argument ", argument), " has ",
       size, " elements and argument ", position, " has ", extent,
       "; to pass an argument whole, give it mx::broadcast in in_axes");
}

void check_overlaps(std::span<const footprint> all) {
  for (std::size_t out = 0; out < all.size(); ++out) {
    const footprint& a = all[out];
    if (!a.written) continue;
    require(a.dense || !elements_meet(a, a), "vmap: the output at argument ", out,
            " overlaps itself: its strides give two elements the same memory");
    for (std::size_t other = 0; other < out; ++other) {
      const footprint& b = all[other];
      if (!overlap(a, b)) continue;
      const bool in_place = a.first == b.first && a.steps == b.steps && !b.written;
      require(in_place && !elements_meet(a, b), "vmap: the output at argument ", out, " overlaps argument ", other,
              "; an element may overwrite only its own input, so copy the input first");
    }
  }
}

}  // namespace meshax::detail
