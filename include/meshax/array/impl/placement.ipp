#pragma once

#include <algorithm>
#include <numeric>

#include <meshax/array/placement.hpp>

namespace meshax::detail {

placement::placement(const sharding& cut, const dims& shape, std::span<const std::vector<index_t>> lengths)
    : cut_(cut), shape_(shape) {
  byte_size(shape, 1);
  for (int d = 0; d < cut.rank && !lengths.empty(); ++d) {
    if (!cut.ragged[d]) continue;
    set_lengths(d, lengths.front());
    lengths = lengths.subspan(1);
  }
}

box placement::box_of(int device) const {
  box part = whole(shape_);
  for (int d = 0; d < cut_.rank; ++d) {
    const interval held = span_of(d, cut_.block_index(device, d));
    part.start[d] = held.start;
    part.shape[d] = held.size();
  }
  return part;
}

void placement::check_block(int device, const dims& actual, std::string_view what) const {
  const dims expected = box_of(device).shape;
  for (int d = 0; d < cut_.rank; ++d) {
    if (actual[d] == expected[d]) continue;
    fail(what, ": device ", device, " has a block of shape ", actual, ", where an array of shape ", shape_,
         " gives it ", expected,
         cut_.ragged[d] || cut_.blocks(d) == 1
             ? "; devices that hold the same part of a dimension must agree on its length, so name every axis "
               "along which it differs in ragged<...>"
             : "; blocks are ceil(extent / devices) long, so mark the dimension ragged<...> for other lengths");
  }
}

void placement::set_lengths(int d, const std::vector<index_t>& lengths) {
  require(std::ssize(lengths) == cut_.blocks(d), "ragged dimension ", d, " has ", cut_.blocks(d), " blocks, but ",
          lengths.size(), " lengths were given");
  starts_[d].assign(1, 0);
  for (const index_t length : lengths) {
    require(length >= 0, "ragged dimension ", d, " was given the length ", length);
    require(length <= shape_[d] - starts_[d].back(), "the lengths of ragged dimension ", d,
            " add up to more than its extent ", shape_[d]);
    starts_[d].push_back(starts_[d].back() + length);
  }
  require(starts_[d].back() == shape_[d], "the lengths of ragged dimension ", d, " add up to ", starts_[d].back(),
          ", not to its extent ", shape_[d]);
}

}  // namespace meshax::detail
