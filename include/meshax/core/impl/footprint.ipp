#pragma once

#include <numeric>

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/footprint.hpp>

namespace meshax::detail {

/// Asks whether a sum of strides, each times an integer from its own range, can fall into a window.
class stride_sum {
 public:
  stride_sum(index_t low, index_t high) : low_(low), high_(high) {}

  void add(index_t stride, index_t least, index_t most) {
    if (stride < 0) return add(-stride, -most, -least);
    low_ -= stride * least;
    high_ -= stride * least;
    if (stride == 0 || least == most) return;
    int k = 0;
    while (k < count_ && terms_[k].stride > stride) ++k;
    if (k == count_ || terms_[k].stride != stride) {
      for (int later = count_++; later > k; --later) terms_[later] = terms_[later - 1];
      terms_[k] = {stride};
    }
    terms_[k].most += most - least;
  }

  /// Every index of the dimensions that `skipped` has no bit for.
  void add(const footprint& memory, index_t sign, unsigned skipped) {
    for (int d = 0; d < memory.extents.rank; ++d) {
      if ((skipped >> d & 1) == 0) add(sign * memory.strides[d], 0, memory.extents[d] - 1);
    }
  }

  bool can_fall_in() {
    for (int k = count_ - 1; k >= 0; --k) {
      terms_[k].reach = terms_[k].stride * terms_[k].most + terms_[k + 1].reach;
      terms_[k].divisor = std::gcd(terms_[k].stride, terms_[k + 1].divisor);
    }
    return search(0, low_, high_);
  }

 private:
  struct term {
    index_t stride = 0;
    index_t most = 0;
    index_t reach = 0;    // the largest sum of this term and the later ones
    index_t divisor = 0;  // of all those sums
  };

  /// Strides come largest first, so in the usual layouts each leaves only a choice or two.
  bool search(int k, index_t low, index_t high) const {
    const term& next = terms_[k];
    low = greater(low, 0);
    high = lesser(high, next.reach);
    if (low > high) return false;
    if (k == count_) return true;
    if (high / next.divisor * next.divisor < low) return false;
    const index_t last = lesser(next.most, high / next.stride);
    for (index_t i = ceil_div(greater(0, low - terms_[k + 1].reach), next.stride); i <= last; ++i) {
      if (search(k + 1, low - i * next.stride, high - i * next.stride)) return true;
    }
    return false;
  }

  index_t low_;
  index_t high_;
  int count_ = 0;
  term terms_[2 * max_rank + 1];
};

bool overlap(const footprint& a, const footprint& b) {
  if (a.element_bytes == 0 || b.element_bytes == 0) return false;
  const auto apart = static_cast<index_t>(b.first - a.first);
  if (a.dense && b.dense)
    return apart < a.extents.product() * a.element_bytes && -apart < b.extents.product() * b.element_bytes;
  stride_sum sum(apart - a.element_bytes + 1, apart + b.element_bytes - 1);
  sum.add(a, 1, 0);
  sum.add(b, -1, 0);
  return sum.can_fall_in();
}

bool elements_meet(const footprint& a, const footprint& b) {
  if (a.dense && b.dense && a.element_bytes == b.element_bytes && a.extents == b.extents && a.strides == b.strides)
    return false;
  // Two elements differ at some level, in one direction or the other.
  for (int differing = 0; differing < a.extents.rank; ++differing) {
    if ((a.mapped >> differing & 1) == 0 || a.extents[differing] == 1) continue;
    for (const index_t direction : {1, -1}) {
      stride_sum sum(1 - a.element_bytes, b.element_bytes - 1);
      sum.add(a, 1, a.mapped);
      sum.add(b, -1, b.mapped);
      for (int d = 0; d < a.extents.rank; ++d) {
        if ((a.mapped >> d & 1) != 0)
          sum.add(direction * a.strides[d], d == differing ? 1 : 1 - a.extents[d], a.extents[d] - 1);
      }
      if (sum.can_fall_in()) return true;
    }
  }
  return false;
}

}  // namespace meshax::detail
