#pragma once

#include <meshax/map/vmap.hpp>

namespace meshax::detail {

batch<1> batch_of(const map_options& options) {
  require(options.chunk_elements >= 0, "map_options::chunk_elements is ", options.chunk_elements,
          "; give a positive size, or zero for no limit");
  require(options.size >= -1, "map_options::size is ", options.size, "; it cannot be negative");
  return {{options.chunk_elements}, {{options.size}}};
}

}  // namespace meshax::detail
