#pragma once

#include <meshax/array/concatenate.hpp>

namespace meshax::detail {

dims concatenation::joined_shape() const {
  require(!parts.empty(), "concatenate: there are no blocks to join");
  const strided_state& first = parts.front();
  const int d = checked_dimension(dimension, first.shape.rank);
  dims shape = first.shape.with(d, 0);
  for (const strided_state& part : parts) {
    require(first.backend != nullptr && part.backend == first.backend,
            "concatenate: the blocks belong to different devices, or one was moved from");
    require(part.shape.with(d, 0) == first.shape.with(d, 0), "concatenate: the shapes ", first.shape, " and ",
            part.shape, " may differ only in dimension ", d);
    shape[d] += part.shape[d];
  }
  return shape;
}

block_state concatenation::to_new() const {
  const dims shape = joined_shape();
  block_state result = allocate_block(parts.front().backend, shape, parts.front().element_bytes);
  write_to(result);
  return result;
}

void concatenation::write_to(const strided_state& target) const {
  const dims shape = joined_shape();
  require(target.backend == parts.front().backend, "concatenate: the block given to into() is on another device");
  require(target.shape == shape, "concatenate: a result of shape ", shape, " does not fit the buffer of shape ",
          target.shape);
  for (const strided_state& part : parts) {
    require(!overlap(part, target), "concatenate: the block given to into() overlaps an input");
    begin_read("concatenate", part);
  }
  begin_write("concatenate", target);
  const int d = checked_dimension(dimension, shape.rank);
  interval place;
  for (const strided_state& part : parts) {
    place = {place.stop, place.stop + part.shape[d]};
    copy_elements(sliced(target, d, place), part);
  }
}

}  // namespace meshax::detail
