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
#ifdef FAIL_MESH_AXIS_ON_ARRAYS  // host: call the map in a shard_map body
  mx::xmap<ins, outs>([](auto left, auto /*right*/) { return mx::psum<x>(left); })(a, a);
#endif
#ifdef FAIL_ARGMIN_OF_TWO_AXES  // host: name one logical axis here
  mx::xmap<ins, outs>([](auto left, auto /*right*/) { return mx::argmin<i, j>(left); })(a, a);
#endif

  using whole = mx::out_axes<mx::broadcast>;
  mx::shard_map<mx::spec<>>([](auto& device, auto block) {
#ifdef FAIL_SCHEDULE_CUTS_A_BLOCK  // host: blocks are already cut
    mx::xmap<mx::in_names<mx::named<i>>, outs>([](auto v) { return v; }, mx::on_mesh<i, x>{})(device, block);
#endif
#ifdef FAIL_MESH_AXIS_NAMES_A_DIMENSION  // host: a mesh axis cannot name a block's dimension
    mx::vmap<mx::named<x>>([](auto v) { return v; })(device, block);
#endif
#ifdef FAIL_NAMED_RESULT_INTO_A_REPLICA  // host: claims a replication that the result lacks
    mx::vmap<mx::named<i>>([](auto v) { return v; })(device, block, mx::into(mx::psum<x>(device, block)));
#endif
#ifdef FAIL_MEAN_OMITS_THE_MESH_AXIS  // host: the output spec claims a replication that the block lacks
    return mx::vmap<mx::named<i>, whole>([](auto v) { return mx::pmean<i>(v); })(device, block);
#else
    return mx::vmap<mx::named<i>, whole>([](auto v) { return mx::pmean<i, x>(v); })(device, block);
#endif
  })(a);
}
