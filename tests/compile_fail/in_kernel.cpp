#include <meshax/kernel.hpp>

namespace mx = meshax;
struct row : mx::axis<"row"> {};
struct column : mx::axis<"column"> {};

struct point {
  float x, y;
};

void add_to(mx::view<float, 1> sums, mx::view<const float, 1> values) {
  const auto add = [](float value, float& sum) { sum += value; };
  const auto by_threads = mx::bind_axes<mx::on_grid<row>>(mx::cpu::this_thread());
  mx::vmap<row>(by_threads, add)(values, mx::into(sums));

#ifdef FAIL_A_WARP_WRITES_ONE_NUMBER  // host: so writing a number is a race
  const auto by_warps = mx::bind_axes<mx::on_grid<row>, mx::on_warp<column>>(mx::cpu::this_thread());
  mx::vmap<row>(by_warps, add)(values, mx::into(sums));
#endif
#ifdef FAIL_A_GROUP_CANNOT_SUM  // host: meshax: this type.*cannot be summed.*operator
  mx::psum(mx::cpu::this_thread().warp(), point{});
#endif
#ifdef FAIL_AN_AXIS_CANNOT_SUM  // host: meshax: this type.*cannot be summed.*operator
  mx::psum<row>(mx::bind_axes<mx::on_warp<row>>(mx::cpu::this_thread()), point{});
#endif
#ifdef FAIL_A_GROUP_CANNOT_ORDER  // host: meshax: this type.*no order for pmax or pmin.*operator<
  mx::pmax(mx::cpu::this_thread().block(), point{});
#endif
}
