#pragma once

#include <algorithm>

#include <meshax/core/arithmetic.hpp>
#include <meshax/lookup/id_gradients.hpp>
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

/// The same with each element of `from` clipped.
template <class Sum, class T>
void add_clipped(Sum* __restrict to, const T* __restrict from, Sum factor, index_t width, float limit) {
  constexpr int block = 4;
  index_t j = 0;
  for (; j + block <= width; j += block) {
    for (int c = 0; c < block; ++c) to[j + c] += factor * clipped(static_cast<Sum>(from[j + c]), limit);
  }
  for (; j < width; ++j) to[j] += factor * clipped(static_cast<Sum>(from[j]), limit);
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

/// Adds the terms from `start` up to `stop` to `total`, through `add_terms(to, first, stop)`. `block` is a spare row.
template <class Sum, class AddTerms>
void add_in_blocks(Sum* total, Sum* block, index_t width, index_t start, index_t stop, const AddTerms& add_terms) {
  if (stop - start <= block_terms) return add_terms(total, start, stop);
  std::fill_n(block, width, Sum{0});
  for (index_t first = start; first < stop; first += block_terms) {
    add_terms(block, first, lesser(first + block_terms, stop));
    carry_row(block, total, width);
  }
}

}  // namespace meshax::detail
