#pragma once

#include <meshax/array/block.hpp>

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

}  // namespace meshax::detail
