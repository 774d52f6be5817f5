#pragma once

#include <numeric>
#include <utility>

#include <meshax/array/block_state.hpp>

namespace meshax::detail {

std::uint16_t fresh_mark() {
  const auto mark = static_cast<std::uint16_t>(this_body().marks++ % block_marks);
  this_body().sealed &= ~(note_bits{1} << mark);
  return mark;
}

block_state allocate_block(const std::shared_ptr<device_backend>& backend, const dims& shape,
                           std::size_t element_bytes) {
  auto storage = std::make_shared<const buffer>(backend, byte_size(shape, element_bytes));
  std::byte* data = storage->data();
  return {backend, std::move(storage), data, shape, element_bytes, fresh_mark()};
}

block_state clone(const block_state& from) {
  block_state to = allocate_block(from.backend, from.shape, from.element_bytes);
  from.backend->copy_bytes(to.data, from.data, from.bytes());
  return to;
}

void require_on(const device_context& device, const block_state& values, std::string_view call) {
  require(values.backend == device.backend(), call, ": the block belongs to another device, or was moved from");
}

void require_on(const device_context& device, const strided_state& values, std::string_view call) {
  require(values.backend == device.backend(), call, ": the slice belongs to another device, or was moved from");
}

strided_state::strided_state(block_state dense)
    : backend(std::move(dense.backend)),
      storage(std::move(dense.storage)),
      data(dense.data),
      shape(dense.shape),
      element_bytes(dense.element_bytes),
      mark(dense.mark) {
  dims filled = shape;
  for (int d = 0; d < shape.rank; ++d) filled[d] = greater(shape[d], 1);
  strides = dense_strides(filled, element_bytes);
}

bool is_dense(const strided_state& values) {
  const dims dense = dense_strides(values.shape, values.element_bytes);
  for (int d = 0; d < dense.rank; ++d) {
    if (values.shape[d] > 1 && values.strides[d] != dense[d]) return values.shape.product() == 0;
  }
  return true;
}

footprint footprint_of(const strided_state& values) {
  const auto bytes = static_cast<index_t>(values.shape.product() == 0 ? 0 : values.element_bytes);
  return {reinterpret_cast<std::uintptr_t>(values.data), bytes, values.shape, values.strides, is_dense(values)};
}

bool overlap(const strided_state& a, const strided_state& b) { return overlap(footprint_of(a), footprint_of(b)); }

block_state packed(strided_state values) {
  if (is_dense(values)) {
    return {std::move(values.backend),
            std::move(values.storage),
            values.data,
            values.shape,
            values.element_bytes,
            values.mark};
  }
  block_state dense = allocate_block(values.backend, values.shape, values.element_bytes);
  copy_elements(dense, values);
  return dense;
}

void copy_elements(const strided_state& to, const strided_state& from) {
  // In the order of the target's memory, so that two transposes are copied in runs too.
  dims order{to.shape.rank};
  std::iota(order.at, order.at + order.rank, 0);
  for (int d = 1; d < order.rank; ++d) {
    for (int k = d; k > 0 && to.strides.at[order[k - 1]] < to.strides.at[order[k]]; --k)
      std::swap(order[k - 1], order[k]);
  }
  to.backend->copy(plan_copy({to.data, permuted(to.strides, order)}, {from.data, permuted(from.strides, order)},
                             permuted(to.shape, order), to.element_bytes));
}

strided_state sliced(strided_state values, int dimension, interval part) {
  const int d = checked_dimension(dimension, values.shape.rank);
  require(0 <= part.start && part.start <= part.stop && part.stop <= values.shape[d], "indices ", part.start, " to ",
          part.stop, " of dimension ", d, " are outside a block of shape ", values.shape);
  values.shape[d] = part.size();
  if (values.shape.product() != 0) values.data += part.start * values.strides[d];
  return values;
}

strided_state indexed(strided_state values, int dimension, index_t index) {
  const int d = checked_dimension(dimension, values.shape.rank);
  require(0 <= index && index < values.shape[d], "index ", index, " of dimension ", d, " is outside a block of shape ",
          values.shape);
  values = sliced(std::move(values), d, {index, index + 1});
  values.shape = removed(values.shape, d);
  values.strides = removed(values.strides, d);
  return values;
}

strided_state reordered(strided_state values, const dims& order) {
  const int rank = values.shape.rank;
  dims sources{rank};
  unsigned seen = 0;
  for (int d = 0; d < rank; ++d) {
    const int source = order.rank == 0 ? rank - 1 - d : checked_dimension(order[d], rank);
    require((seen >> source & 1) == 0, "transposed: the order ", order, " names dimension ", source, " twice");
    seen |= 1U << source;
    sources[d] = source;
  }
  values.shape = permuted(values.shape, sources);
  values.strides = permuted(values.strides, sources);
  return values;
}

}  // namespace meshax::detail
