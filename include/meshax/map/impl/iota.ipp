#pragma once

#include <meshax/map/iota.hpp>

namespace meshax::detail {

dims shape_of(const index_range& range) {
  const auto [start, stop] = range.indices;
  require(start <= stop, "iota: the indices start at ", start, " and stop before that, at ", stop);
  return make_dims(stop - start);
}

}  // namespace meshax::detail
