#pragma once

#include <meshax/xmap/scope.hpp>

namespace meshax::detail {

void logical_axis::note(index_t size, int position) {
  require(declared == dynamic_size || size == declared, "xmap: axis ", name, " is declared with size ", declared,
          ", but has ", size, " indices in input ", position);
  if (extent < 0) {
    extent = size;
    input = position;
  }
  require(extent == size, "xmap: axis ", name, " has ", extent, " indices in input ", input, " and ", size,
          " in input ", position);
}

}  // namespace meshax::detail
