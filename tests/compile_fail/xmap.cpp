#include <meshax/cpu.hpp>
#include <meshax/xmap/xmap.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};
struct i : mx::axis<"i"> {};
struct j : mx::axis<"j"> {};
struct k : mx::axis<"k"> {};
struct second_i : mx::axis<"i"> {};

int main() {
  const auto a = mx::empty<int, mx::spec<x>>(mx::make_mesh<x>(mx::cpu::devices(2)), {4});
  using ins = mx::in_names<mx::named<i>, mx::named<j>>;
  using outs = mx::out_names<mx::named<i>>;
  mx::xmap<ins, outs>([](auto left, auto /*right*/) { return left; })(a, a);

#ifdef FAIL_UNBOUND_NAME  // host: unbound axis name
  mx::xmap<ins, outs>([](auto left, auto /*right*/) { return mx::psum<k>(left); })(a, a);
#endif
#ifdef FAIL_ONE_NAME_FOR_TWO_AXES  // host: two logical axes have the same name
  mx::xmap<mx::in_names<mx::named<i>, mx::named<second_i>>, outs>([](auto left, auto /*right*/) { return left; })(a, a);
#endif
#ifdef FAIL_AXIS_LEFT_IN_RESULT  // host: the result still has an axis that the output omits
  mx::xmap<ins, outs>([](auto /*left*/, auto right) { return right; })(a, a);
#endif
#ifdef FAIL_TWO_AXES_ON_ONE_MESH_AXIS  // host: two axes of one value are on the same mesh axis
  mx::xmap<ins, outs>([](auto left, auto right) { return mx::psum<j>(left * right); })(a, a);
#endif
}
