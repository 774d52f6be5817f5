#pragma once

#include <algorithm>

#include <meshax/collective/tree_call.hpp>

namespace meshax::detail {

void tree_survey::add_leaf(const tree_path& at, std::string_view type, const dims& shape) {
  structure_ = fingerprint(structure_, at.fingerprint(), std::hash<std::string_view>{}(type));
  for (int d = 0; d < shape.rank; ++d) structure_ = fingerprint(structure_, shape[d]);
}

tree_survey::leaf_span tree_survey::span_of(const strided_state& values) {
  const footprint& memory = slices_.emplace_back(footprint_of(values));
  index_t bytes = memory.element_bytes;
  for (int d = 0; bytes != 0 && d < values.shape.rank; ++d) bytes += (values.shape[d] - 1) * values.strides[d];
  return {memory.first, memory.first + bytes, std::ssize(slices_) - 1};
}

footprint tree_survey::exactly(const leaf_span& span) const {
  if (span.slice >= 0) return slices_[span.slice];
  return {span.start, 1, make_dims(span.end - span.start), make_dims(1), true};
}

void tree_survey::require_apart(std::string_view call) const {
  for (const span_pair& one : pairs_) {
    const auto meets = [&](const leaf_span& span) {
      return std::max(span.start, one.target.start) < std::min(span.end, one.target.end) &&
             overlap(exactly(span), exactly(one.target));
    };
    for (const span_pair& other : pairs_) {
      require(&one == &other || !(meets(other.input) || meets(other.target)), call,
              ": a block of the tree given to into() overlaps that of another leaf, or another leaf's input");
    }
  }
}

}  // namespace meshax::detail
