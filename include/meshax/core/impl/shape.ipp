#pragma once

#include <meshax/core/shape.hpp>

namespace meshax::detail {

dims inserted(const dims& shape, int d, index_t extent) {
  dims result{shape.rank + 1};
  for (int i = 0; i < result.rank; ++i) result[i] = i == d ? extent : shape[i < d ? i : i - 1];
  return result;
}

dims removed(const dims& shape, int d) {
  dims result{shape.rank - 1};
  for (int i = 0; i < result.rank; ++i) result[i] = shape[i < d ? i : i + 1];
  return result;
}

dims permuted(const dims& values, const dims& order) {
  dims result{order.rank};
  for (int d = 0; d < order.rank; ++d) result[d] = values.at[order[d]];
  return result;
}

int checked_dimension(index_t d, int rank) {
  require(d >= -rank && d < rank, "there is no dimension ", d, " in an array of rank ", rank);
  return static_cast<int>(d < 0 ? d + rank : d);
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
