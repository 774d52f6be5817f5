#include <complex>
#include <vector>

#include <meshax/meshax.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};
struct y : mx::axis<"y", 2> {};
struct z : mx::axis<"z"> {};

struct point {
  float x, y;
};

int main() {
  const auto mesh = mx::make_mesh<x, y>(mx::cpu::devices(4));
  const auto array = mx::shard<mx::spec<mx::axes<x, y>>>(mesh, std::vector<float>(8));
  mx::shard_map<mx::spec<y>>([](auto& device, auto block) {
#ifdef FAIL_UNKNOWN_AXIS  // both: unknown axis.*name one of the axes given to make_mesh
    mx::psum<z>(device, block);
#endif
#ifdef FAIL_AXIS_TWICE  // host: an axis is used twice
    mx::psum<x, x>(device, block);
#endif
#ifdef FAIL_UNORDERED_TYPE  // host: no built-in reduction.*preduce
    mx::pmax<x>(device, mx::empty<std::complex<float>>(device, 1));
#endif
#ifdef FAIL_SUM_OF_ENUMERATIONS  // host: no built-in reduction.*preduce
    mx::psum<x>(device, mx::empty<std::byte>(device, 1));
#endif
#ifdef FAIL_SUM_WITHOUT_PLUS  // host: meshax: this type.*cannot be summed.*operator
    mx::pscan<x>(device, mx::empty<point>(device, 1));
#endif
#ifdef FAIL_MEAN_OF_A_STRUCT  // host: meshax: pmean takes.*divide psum
    mx::pmean<x>(device, mx::empty<point>(device, 1));
#endif
#ifdef FAIL_NAMED_SUM_WITHOUT_PLUS  // host: meshax: this type.*cannot be summed.*operator
    mx::xmap<mx::in_names<mx::named<z>>, mx::out_names<mx::named<>>>([](auto v) { return mx::psum<z>(v); })(
        device, mx::empty<point>(device, 1));
#endif
#ifdef FAIL_RINGS_HAVE_THEIR_OWN_TABLES  // host: claims a replication that the result lacks
    auto ring = mx::make_ring<int, float, x>(device, 1);
    const auto ids = mx::psum<x, y>(device, mx::zeros<int>(device, 2));
    mx::ring_lookup(ring, ids, [](int, auto) {}, mx::into(mx::empty_like<float>(ids).reshaped(2, 1)));
#endif
    auto total = mx::psum<x>(device, block);
#ifdef FAIL_VARYING_INTO_REPLICATED  // host: claims a replication that the result lacks
    mx::pscan<x>(device, total, mx::into(total));
#endif
#ifdef FAIL_PERMUTE_VARIES_AGAIN  // both: claims a replication that the block lacks
    return mx::ppermute<x>(device, total, {{0, 1}});
#else
    return total;
#endif
  })(array);
}
