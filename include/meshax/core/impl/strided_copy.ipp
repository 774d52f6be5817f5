#pragma once

#include <meshax/core/strided_copy.hpp>

namespace meshax::detail {

strided_copy plan_copy(const strided<std::byte>& to, const strided<const std::byte>& from, const dims& shape,
                       std::size_t element_bytes) {
  strided_copy copy{to.data, from.data, 0, {}, {}, {}};
  if (shape.product() == 0) return copy;
  copy.run_bytes = static_cast<index_t>(element_bytes);
  for (int d = shape.rank - 1; d >= 0; --d) {
    if (shape[d] == 1) continue;
    const int last = copy.counts.rank - 1;
    if (last < 0 && to.strides[d] == copy.run_bytes && from.strides[d] == copy.run_bytes) {
      copy.run_bytes *= shape[d];
    } else if (last >= 0 && to.strides[d] == copy.to_strides[last] * copy.counts[last] &&
               from.strides[d] == copy.from_strides[last] * copy.counts[last]) {
      copy.counts[last] *= shape[d];
    } else {
      copy.counts[copy.counts.rank++] = shape[d];
      copy.to_strides[copy.to_strides.rank++] = to.strides[d];
      copy.from_strides[copy.from_strides.rank++] = from.strides[d];
    }
  }
  return copy;
}

void copy_on_host(const strided_copy& copy) {
  if (copy.run_bytes == 0) return;
  const int outer = copy.counts.rank - 1;
  if (copy.contiguous()) {
    std::memcpy(copy.to, copy.from, static_cast<std::size_t>(copy.run_bytes));
  } else if (copy.run_bytes == 4) {
    copy_runs<4>(copy, outer, copy.to, copy.from);
  } else if (copy.run_bytes == 8) {
    copy_runs<8>(copy, outer, copy.to, copy.from);
  } else {
    copy_runs<0>(copy, outer, copy.to, copy.from);
  }
}

}  // namespace meshax::detail
