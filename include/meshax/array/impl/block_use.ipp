#pragma once

#include <utility>
#include <vector>

#include <meshax/array/block_use.hpp>

namespace meshax::detail {

pending_use::pending_use(strided_state input, strided_state result)
    : input_(std::move(input)), result_(std::move(result)) {
  result_.backend->pending_uses.push_back(this);
}

pending_use::~pending_use() { std::erase(result_.backend->pending_uses, this); }

void pending_use::require_apart(std::string_view call, const strided_state& values, bool written) const {
  const bool on_result = overlap(values, result_);
  require(!on_result && !(written && overlap(values, input_)), call,
          written ? ": the block given to into()" : ": the input", " overlaps the ", on_result ? "result" : "input",
          " of a pending collective; call its wait() first");
}

}  // namespace meshax::detail
