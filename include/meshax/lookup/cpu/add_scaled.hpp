#pragma once

#include <meshax/core/config.hpp>
#include <meshax/primitives/sums.hpp>

namespace meshax::detail {

/// `to` += `factor` * `from`.
template <class Sum, class T>
void add_scaled(Sum* __restrict to, const T* __restrict from, Sum factor, index_t width) {
  constexpr int block = 16;  // a fixed length vectorises at -O2 as well
  index_t j = 0;
  for (; j + block <= width; j += block) {
    for (int c = 0; c < block; ++c) to[j + c] += factor * static_cast<Sum>(from[j + c]);
  }
  for (; j < width; ++j) to[j] += factor * static_cast<Sum>(from[j]);
}

/// `carry` for each column.
template <class Sum>
void carry_row(Sum* __restrict blocks, Sum* __restrict totals, index_t width) {
  constexpr int block = 16;
  index_t j = 0;
  for (; j + block <= width; j += block) {
    for (int c = 0; c < block; ++c) carry(blocks[j + c], totals[j + c]);
  }
  for (; j < width; ++j) carry(blocks[j], totals[j]);
}

}  // namespace meshax::detail
