#pragma once

#include <meshax/runtime/mesh.hpp>

namespace meshax::detail {

mesh_shape fit_mesh(std::span<const axis_request> requests, int devices) {
  mesh_shape shape{static_cast<int>(requests.size())};
  std::string wanted;
  index_t known = 1;
  int open = -1;
  for (int a = 0; a < shape.rank; ++a) {
    const auto& [name, declared, given] = requests[a];
    require(given == dynamic_size || given > 0, "make_mesh: axis ", name, " cannot have size ", given);
    require(given == dynamic_size || declared == dynamic_size || given == declared, "make_mesh: axis ", name,
            " is declared with size ", declared, " but was given ", given);
    const int size = shape.sizes[a] = given == dynamic_size ? declared : given;
    wanted += concat(a == 0 ? "" : ", ", name, " = ", size == dynamic_size ? "any" : std::to_string(size));
    if (size == dynamic_size) {
      require(open < 0, "make_mesh: only one size can be inferred; give the size of axis ", name);
      open = a;
    } else {
      known = lesser(known * size, index_t{devices} + 1);
    }
  }
  require(open < 0 ? known == devices : devices % known == 0, "make_mesh: ", devices,
          " devices do not form a mesh of (", wanted, ")");
  if (open >= 0) shape.sizes[open] = static_cast<int>(devices / known);
  return shape;
}

}  // namespace meshax::detail
