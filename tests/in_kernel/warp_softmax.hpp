#pragma once

#include <cmath>

#include <meshax/kernel.hpp>

namespace test::in_kernel {

namespace mx = meshax;

struct row : mx::axis<"row"> {};
struct column : mx::axis<"column"> {};

/// The body of a caller's kernel, under any binding of the two axes.
template <class... Bindings, class Thread>
MESHAX_HOST_DEVICE void softmax(Thread thread, mx::view<const float, 2> x, mx::view<float, 2> y) {
  const auto here = mx::bind_axes<Bindings...>(thread);
  mx::vmap<row>(here, [&](mx::view<const float, 1> in, mx::view<float, 1> out) {
    float most = -INFINITY;
    mx::vmap<column>(here, [&](float value) { most = mx::max(most, value); })(in);
    most = mx::pmax<column>(here, most);
    float sum = 0;
    mx::vmap<column>(here, [&](float value) { sum += mx::exp(value - most); })(in);
    sum = mx::psum<column>(here, sum);
    mx::vmap<column>(here, [&](float value) { return mx::exp(value - most) / sum; })(in, mx::into(out));
  })(x, mx::into(y));
}

}  // namespace test::in_kernel
