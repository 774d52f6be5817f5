#pragma once

#include <utility>

#include <meshax/collective/slice_stage.hpp>

namespace meshax::detail {

slice_stage::slice_stage(const device_context& device, std::string_view call, strided_state from,
                         const strided_state* to)
    : from_(std::move(from)),
      to_(to != nullptr ? *to : strided_state(block_state{device.backend(), nullptr, nullptr, make_dims(0), 1})) {
  require_on(device, from_, call);
  require_on(device, to_, call);
  begin_read(call, from_);
  input_ = packed(from_);
  if (to == nullptr) return;
  begin_write(call, to_);
  target_ = is_dense(to_) ? packed(to_) : allocate_block(to_.backend, to_.shape, to_.element_bytes);
}

strided_state slice_stage::finish() const {
  if (!is_dense(to_)) copy_elements(to_, target_);
  return to_;
}

}  // namespace meshax::detail
