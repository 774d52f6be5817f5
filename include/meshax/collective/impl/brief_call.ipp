#pragma once

#include <meshax/collective/brief_call.hpp>

namespace meshax::detail {

std::byte* brief_call::check_and_allocate(const dims& shape, std::size_t element_bytes) {
  require_on(device, input, op.name);
  begin_read(op.name, input);
  if (target_ == nullptr) return result_.emplace(allocate_block(input.backend, shape, element_bytes)).data;
  require_on(device, *target_, op.name);
  begin_write(op.name, *target_);
  require(target_->shape == shape, op.name, ": a result of shape ", shape, " does not fit the buffer of shape ",
          target_->shape);
  return target_->data;
}

void brief_call::prepare_result() {
  const block_state& result = result_ ? *result_ : result_.emplace(*target_);
  break_seal(result);
  if (this_body().watch != nullptr && (target_ == nullptr || !is_exposed(result)))
    seal_result(result, equal_along_, input_seal_, {op.name, op.type, op.shape, op.arguments - group.fingerprint()});
  prepared_ = true;
}

}  // namespace meshax::detail
