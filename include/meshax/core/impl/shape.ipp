#pragma once

#include <meshax/core/shape.hpp>

namespace meshax::detail {

int checked_dimension(int d, int rank) {
  require(d >= 0 && d < rank, "there is no dimension ", d, " in an array of rank ", rank);
  return d;
}

std::string to_string(const dims& values) {
  std::string text = "(";
  for (int d = 0; d < values.rank; ++d) text += concat(d == 0 ? "" : ", ", values[d]);
  return text + ")";
}

std::size_t byte_size(const dims& shape, std::size_t element_bytes) {
  auto bytes = static_cast<index_t>(element_bytes);
  for (int d = 0; d < shape.rank; ++d) {
    require(shape[d] >= 0, "the shape ", shape, " has a negative extent");
    require(!__builtin_mul_overflow(bytes, shape[d], &bytes), "the shape ", shape, " is too large to address");
  }
  return static_cast<std::size_t>(bytes);
}

}  // namespace meshax::detail
