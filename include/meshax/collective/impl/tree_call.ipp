#pragma once

#include <meshax/collective/tree_call.hpp>

namespace meshax::detail {

void tree_survey::add_leaf(const tree_path& at, std::string_view type, const dims& shape) {
  structure_ = fingerprint(structure_, at.fingerprint(), std::hash<std::string_view>{}(type));
  for (int d = 0; d < shape.rank; ++d) structure_ = fingerprint(structure_, shape[d]);
}

void tree_survey::add_pair(const block_state& input, const block_state& target) {
  const std::uintptr_t from = address_of(input.data);
  const std::uintptr_t to = address_of(target.data);
  pairs_.push_back({from, from + input.bytes(), to, to + target.bytes()});
}

void tree_survey::require_apart(std::string_view call) const {
  for (const span_pair& one : pairs_) {
    const auto meets = [&](std::uintptr_t start, std::uintptr_t end) {
      return greater(start, one.target) < lesser(end, one.target_end);
    };
    for (const span_pair& other : pairs_) {
      require(&one == &other || !(meets(other.input, other.input_end) || meets(other.target, other.target_end)), call,
              ": a block of the tree given to into() overlaps that of another leaf, or another leaf's input");
    }
  }
}

}  // namespace meshax::detail
